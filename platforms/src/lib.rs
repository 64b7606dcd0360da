//! What these tests must do differently on each system. No other file here has a `cfg`.
//!
//! The tests are in `tests/platforms/`. They know Outlast only by its command line, and run the program
//! that `OUTLAST_BIN` names, or else the workspace's own build. Their job is `src/job.rs`.

pub use system::*;

/// Whether this is Windows.
pub const IS_WINDOWS: bool = cfg!(windows);

#[cfg(unix)]
mod system {
    pub use std::os::unix::process::parent_id;
    use std::{os::unix::process::CommandExt as _, process::Command};

    /// A shell that is always there.
    pub const SHELL: &str = "sh";
    /// The default state directory, from the user's home.
    pub const STATE: &str = ".local/state/outlast";

    /// A command that kills this one process, with no warning.
    pub fn kill(pid: u64) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("kill -KILL {pid}")]);
        command
    }

    /// Keeps what is sent to this process's group from reaching the command.
    pub fn set_apart(command: &mut Command) -> &mut Command {
        command.process_group(0)
    }

    /// Only Wine needs this.
    pub fn join_terminal() {}
}

#[cfg(windows)]
#[allow(unsafe_code)]
mod system {
    use std::{
        fs::File,
        os::windows::{io::IntoRawHandle as _, process::CommandExt as _},
        process::{self, Command},
    };

    use windows_sys::{
        Win32::System::{
            Console::{GetStdHandle, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle},
            Diagnostics::ToolHelp::{
                CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW,
                TH32CS_SNAPPROCESS,
            },
            LibraryLoader::{GetModuleHandleA, GetProcAddress},
        },
        s,
    };

    /// A shell that is always there.
    pub const SHELL: &str = "cmd";
    /// The default state directory, from the user's home.
    pub const STATE: &str = r"AppData\Local\outlast";

    /// A command that kills this one process, with no warning.
    pub fn kill(pid: u64) -> Command {
        let mut command = Command::new("taskkill");
        command.args(["/f", "/pid", &pid.to_string()]);
        command
    }

    /// Keeps what is sent to this process's group from reaching the command.
    pub fn set_apart(command: &mut Command) -> &mut Command {
        const DETACHED_PROCESS: u32 = 0x8;
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        command.creation_flags(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP)
    }

    /// Windows gives a process on a pseudoconsole its standard streams, but Wine 8 leaves them unset.
    pub fn join_terminal() {
        // SAFETY: both names end in a NUL, and the function is never called.
        let wine = unsafe { GetProcAddress(GetModuleHandleA(s!("ntdll")), s!("wine_get_version")) };
        for (stream, name) in [(STD_INPUT_HANDLE, "CONIN$"), (STD_OUTPUT_HANDLE, "CONOUT$")] {
            // SAFETY: the new handle is never closed.
            unsafe {
                if wine.is_some() && GetStdHandle(stream).is_null() {
                    let console = File::options().read(true).write(true).open(name).expect(name);
                    SetStdHandle(stream, console.into_raw_handle());
                }
            }
        }
    }

    /// The process that started this one.
    pub fn parent_id() -> u32 {
        let mut entry =
            PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
        // SAFETY: only `entry` is written, and a handle that is not valid gives no entries.
        unsafe {
            let all = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
            let mut found = Process32FirstW(all, &raw mut entry);
            while found != 0 && entry.th32ProcessID != process::id() {
                found = Process32NextW(all, &raw mut entry);
            }
            assert_ne!(found, 0, "this process is not listed");
        }
        entry.th32ParentProcessID
    }
}

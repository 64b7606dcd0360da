//! `CreateProcessW`, for what std's `Command` cannot do: inherit nothing, or start in a Job Object and on
//! a pseudoconsole.

use std::{
    ffi::{OsStr, OsString, c_void},
    fs::File,
    io, mem,
    os::windows::{
        ffi::OsStrExt as _,
        io::{AsRawHandle as _, OwnedHandle},
    },
    path::Path,
    ptr,
};

use windows_sys::Win32::{
    Foundation::{ERROR_ACCESS_DENIED, HANDLE_FLAG_INHERIT, SetHandleInformation},
    System::{
        Console::HPCON,
        Threading::{
            CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW, CREATE_UNICODE_ENVIRONMENT,
            CreateProcessW, DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT,
            InitializeProcThreadAttributeList, PROC_THREAD_ATTRIBUTE_JOB_LIST,
            PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, PROCESS_INFORMATION, STARTF_USESTDHANDLES,
            STARTUPINFOEXW, UpdateProcThreadAttribute,
        },
    },
};

use super::{check, job_object::JobObject, own, processes::is_same_variable, wide};

/// The longest command line, in UTF-16 units.
const MAX_LINE: usize = 32_766;

#[derive(Default)]
pub(super) struct Launch<'a> {
    pub(super) arguments: &'a [OsString],
    /// A later variable replaces an earlier one.
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) cwd: Option<&'a OsStr>,
    pub(super) flags: u32,
    /// The standard streams. A process that gets them inherits every inheritable handle, so only a
    /// keeper, which has no others, may set this.
    pub(super) streams: Option<[&'a File; 3]>,
    pub(super) job: Option<&'a JobObject>,
    pub(super) terminal: Option<HPCON>,
}

impl Launch<'_> {
    /// Starts a process with a hidden console of its own, outside this one's Job Object if that lets it go.
    pub(super) fn apart(mut self, program: &Path) -> io::Result<()> {
        self.flags = CREATE_NO_WINDOW | CREATE_BREAKAWAY_FROM_JOB;
        match self.start(program) {
            Err(error) if error.raw_os_error() == Some(ERROR_ACCESS_DENIED.cast_signed()) => {
                self.flags = CREATE_NO_WINDOW;
                self.start(program).map(drop)
            }
            started => started.map(drop),
        }
    }

    /// Gives the process and its id.
    pub(super) fn start(&self, program: &Path) -> io::Result<(OwnedHandle, u32)> {
        let (program, mut line) = command_line(program, self.arguments)?;
        let (env, cwd) = (self.environment(), self.cwd.map(wide));
        let mut startup = STARTUPINFOEXW::default();
        startup.StartupInfo.cb = size_of::<STARTUPINFOEXW>() as u32;
        if let Some(streams) = self.streams {
            let handles = streams.map(File::as_raw_handle);
            for handle in handles {
                // SAFETY: the handle is open.
                check(unsafe {
                    SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT)
                })?;
            }
            let info = &mut startup.StartupInfo;
            [info.hStdInput, info.hStdOutput, info.hStdError] = handles;
        }
        // Set even with no handles: otherwise the process would get ours, and hold our caller's
        // pipe open.
        startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
        let job = self.job.map(|job| job.0.as_raw_handle());
        let mut attributes = Attributes::new()?;
        if let Some(job) = &job {
            attributes.set(PROC_THREAD_ATTRIBUTE_JOB_LIST, ptr::from_ref(job).cast())?;
        }
        if let Some(terminal) = self.terminal {
            // This one is given by value.
            attributes.set(PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, terminal as *const c_void)?;
        }
        startup.lpAttributeList = attributes.0.as_mut_ptr().cast();
        let mut started = PROCESS_INFORMATION::default();
        // SAFETY: every pointer is null or leads to a local that outlives the call, and each text ends in
        // a NUL. The two handles that it gives are ours.
        unsafe {
            check(CreateProcessW(
                program.as_ptr(),
                line.as_mut_ptr(),
                ptr::null(),
                ptr::null(),
                self.streams.is_some().into(),
                self.flags | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
                env.as_ptr().cast(),
                cwd.as_ref().map_or(ptr::null(), Vec::as_ptr),
                &raw const startup.StartupInfo,
                &raw mut started,
            ))?;
            drop(own(started.hThread));
            Ok((own(started.hProcess)?, started.dwProcessId))
        }
    }

    /// Windows wants the names sorted, without regard to case.
    fn environment(&self) -> Vec<u16> {
        let mut env: Vec<_> = self.env.iter().rev().collect();
        env.sort_by_key(|(name, _)| name.to_ascii_uppercase());
        env.dedup_by(|one, other| is_same_variable(&one.0, &other.0));
        let pairs = env
            .into_iter()
            .flat_map(|(name, value)| name.encode_wide().chain([61]).chain(wide(value)));
        pairs.chain([0, 0]).collect()
    }
}

/// Room for two attributes, each the size of a handle.
struct Attributes(Vec<usize>);

impl Attributes {
    fn new() -> io::Result<Self> {
        let mut bytes = 0;
        // SAFETY: the first call only gives the size, and the second writes no more than that.
        unsafe {
            InitializeProcThreadAttributeList(ptr::null_mut(), 2, 0, &raw mut bytes);
            let mut list = vec![0_usize; bytes.div_ceil(size_of::<usize>())];
            check(InitializeProcThreadAttributeList(
                list.as_mut_ptr().cast(),
                2,
                0,
                &raw mut bytes,
            ))?;
            Ok(Self(list))
        }
    }

    /// What `value` points to must outlive the start.
    fn set(&mut self, attribute: u32, value: *const c_void) -> io::Result<()> {
        let (list, size) = (self.0.as_mut_ptr().cast(), mem::size_of::<usize>());
        // SAFETY: the list has been initialised.
        check(unsafe {
            UpdateProcThreadAttribute(
                list,
                0,
                attribute as usize,
                value,
                size,
                ptr::null_mut(),
                ptr::null(),
            )
        })
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: the list has been initialised.
        unsafe { DeleteProcThreadAttributeList(self.0.as_mut_ptr().cast()) };
    }
}

/// The program that really runs, and its command line.
fn command_line(program: &Path, arguments: &[OsString]) -> io::Result<(Vec<u16>, Vec<u16>)> {
    let refuse = |why: String| Err(io::Error::new(io::ErrorKind::InvalidInput, why));
    let has = |part: Option<&OsStr>, name| part.is_some_and(|it| it.eq_ignore_ascii_case(name));
    let mut words =
        Vec::from_iter([program.as_os_str()].into_iter().chain(arguments.iter().map(|it| &**it)));
    let mut program = program.to_path_buf();
    let mut script = None;
    if has(program.extension(), "bat") || has(program.extension(), "cmd") {
        // cmd reads these arguments again by its own rules, in which no quoting is safe.
        let is_risky = |word: &&OsStr| {
            word.to_string_lossy().contains(['"', '%', '!', '^', '&', '|', '<', '>', '\n', '\r'])
        };
        if let Some(word) = words.iter().copied().find(is_risky) {
            return refuse(format!("a batch file cannot safely be given {word:?}"));
        }
        script = Some(join(&words));
        program = super::shell::cmd();
        words = ["cmd", "/d", "/s", "/c"].map(OsStr::new).into();
    } else if has(program.file_stem(), "cmd")
        && let [.., s, c, last] = words[..]
        && has(Some(s), "/s")
        && has(Some(c), "/c")
    {
        script = Some(last.encode_wide().collect());
        words.pop();
    }
    let mut line = join(&words);
    // After `/s /c`, cmd takes off the outer quotes and leaves the rest as it is.
    line.extend(
        script.into_iter().flat_map(|script| [&[32, QUOTE], &script[..], &[QUOTE]].concat()),
    );
    if line.len() > MAX_LINE {
        return refuse(format!(
            "its command line is over Windows's {MAX_LINE} characters; use a file"
        ));
    }
    line.push(0);
    Ok((wide(program), line))
}

const QUOTE: u16 = b'"' as u16;
const BACKSLASH: u16 = b'\\' as u16;

/// Quotes words as the C runtime reads them: backslashes count double only before a quote.
fn join(words: &[&OsStr]) -> Vec<u16> {
    let quote = |word: &&OsStr| {
        let units: Vec<_> = word.encode_wide().collect();
        // Git Bash treats many characters as special, so only the plainest words are left unquoted.
        let is_plain = |&unit: &u16| {
            u8::try_from(unit)
                .is_ok_and(|it| it.is_ascii_alphanumeric() || br"-_./:\".contains(&it))
        };
        if !units.is_empty() && units.iter().all(is_plain) {
            return units;
        }
        let (mut quoted, mut backslashes) = (vec![QUOTE], 0);
        for unit in units {
            if unit == QUOTE {
                quoted.extend(std::iter::repeat_n(BACKSLASH, backslashes + 1));
            }
            backslashes = if unit == BACKSLASH { backslashes + 1 } else { 0 };
            quoted.push(unit);
        }
        quoted.extend(std::iter::repeat_n(BACKSLASH, backslashes).chain([QUOTE]));
        quoted
    };
    words.iter().map(quote).collect::<Vec<_>>().join(&32)
}

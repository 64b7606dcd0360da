//! This process's console and standard streams.

use std::{
    fs::File,
    io::{self, IsTerminal as _, Read as _, Write as _},
    mem::ManuallyDrop,
    os::windows::io::{AsRawHandle as _, FromRawHandle as _, RawHandle},
    ptr,
};

use windows_sys::Win32::{
    Storage::FileSystem::{FILE_TYPE_DISK, FILE_TYPE_PIPE, GetFileType},
    System::{
        Console::{
            CONSOLE_SCREEN_BUFFER_INFO, ENABLE_ECHO_INPUT, ENABLE_LINE_INPUT,
            ENABLE_PROCESSED_INPUT, ENABLE_VIRTUAL_TERMINAL_INPUT,
            ENABLE_VIRTUAL_TERMINAL_PROCESSING, GetConsoleMode, GetConsoleOutputCP,
            GetConsoleScreenBufferInfo, SetConsoleMode, SetConsoleOutputCP,
        },
        Pipes::PeekNamedPipe,
    },
};

use super::check;
use crate::Out;

const UTF_8: u32 = 65001;

/// The modes of the console on stdin, and of stdout if that is one too.
#[derive(Clone)]
pub struct Settings {
    input: u32,
    output: Option<u32>,
}

fn mode(handle: RawHandle) -> Option<u32> {
    let mut mode = 0;
    // SAFETY: a handle that is no console's only gives an error.
    check(unsafe { GetConsoleMode(handle, &raw mut mode) }).ok().map(|()| mode)
}

impl Settings {
    /// `None` if stdin is no console.
    pub fn current() -> Option<Self> {
        Some(Self { input: mode(io::stdin().as_raw_handle())?, output: mode(handle(Out::Stdout)) })
    }

    /// Whether another process has set this key to arrive at once. A console does not record that.
    pub fn passes(&self, _key: u8) -> bool {
        false
    }

    /// These settings, changed so that with `each_key` every key arrives at once and is not echoed.
    /// Without it, `key` arrives only after Enter.
    pub fn passing(&self, _key: u8, each_key: bool) -> Self {
        let keys =
            self.input & !(ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT) | ENABLE_VIRTUAL_TERMINAL_INPUT;
        Self { input: if each_key { keys } else { self.input }, ..*self }
    }

    /// These settings, changed so that every key and every byte of output passes unchanged.
    pub fn raw(&self, key: u8) -> Self {
        let input = self.passing(key, true).input & !ENABLE_PROCESSED_INPUT;
        Self { input, output: self.output.map(|mode| mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) }
    }

    /// Applies the settings to the console.
    pub fn apply(&self) -> io::Result<()> {
        // SAFETY: as in `mode`.
        let set = |handle, mode| check(unsafe { SetConsoleMode(handle, mode) });
        set(io::stdin().as_raw_handle(), self.input)?;
        self.output.map_or(Ok(()), |mode| set(handle(Out::Stdout), mode))
    }
}

/// Whether stdin is a console that this process may read.
pub fn in_foreground() -> bool {
    Settings::current().is_some()
}

fn window(out: Out) -> Option<(u16, u16)> {
    let mut info = CONSOLE_SCREEN_BUFFER_INFO::default();
    // SAFETY: a handle that is no console's only gives an error, and only `info` is written.
    check(unsafe { GetConsoleScreenBufferInfo(handle(out), &raw mut info) }).ok()?;
    let (window, span) = (info.srWindow, |first: i16, last: i16| first.abs_diff(last) + 1);
    Some((span(window.Top, window.Bottom), span(window.Left, window.Right)))
}

/// The rows and the columns of this process's console, if it shows on one.
pub fn size() -> Option<(u16, u16)> {
    window(Out::Stdout).or_else(|| window(Out::Stderr))
}

/// The width of the console that an output goes to, if it does.
pub fn columns(out: Out) -> Option<u16> {
    window(out).map(|(_, columns)| columns)
}

/// Whether a newline on stderr stays in its column. On a console it never does.
pub fn needs_carriage_return() -> bool {
    false
}

fn handle(out: Out) -> RawHandle {
    if out == Out::Stdout { io::stdout().as_raw_handle() } else { io::stderr().as_raw_handle() }
}

/// Writes any bytes, with no buffer. std would refuse those that are not UTF-8 on a console.
pub fn write_all(out: Out, bytes: &[u8]) -> io::Result<()> {
    if handle(out).is_null() {
        return Ok(());
    }
    // SAFETY: the handle is never closed through this.
    let mut file = ManuallyDrop::new(unsafe { File::from_raw_handle(handle(out)) });
    if mode(handle(out)).is_none() {
        return file.write_all(bytes);
    }
    // SAFETY: these have no preconditions. The code page is the whole console's, so it is put back.
    unsafe {
        let page = GetConsoleOutputCP();
        SetConsoleOutputCP(UTF_8);
        let written = file.write_all(bytes);
        SetConsoleOutputCP(page);
        written
    }
}

/// Reads stdin.
pub fn read(buffer: &mut [u8]) -> io::Result<usize> {
    io::stdin().read(buffer)
}

/// Whether stdin is a pipe or a file. The null device is neither.
pub fn is_stdin_redirected() -> bool {
    // SAFETY: a handle that is not open only gives an error.
    matches!(unsafe { GetFileType(io::stdin().as_raw_handle()) }, FILE_TYPE_DISK | FILE_TYPE_PIPE)
}

/// Whether stdin is a pipe with bytes to read. Nothing is read.
pub fn has_input() -> bool {
    let (stdin, mut waiting, none) = (io::stdin(), 0, ptr::null_mut());
    // SAFETY: a handle that is no pipe's only gives an error, and only `waiting` is written.
    let outcome = unsafe {
        PeekNamedPipe(stdin.as_raw_handle(), ptr::null_mut(), 0, none, &raw mut waiting, none)
    };
    !stdin.is_terminal() && outcome != 0 && waiting > 0
}

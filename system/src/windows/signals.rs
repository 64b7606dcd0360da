//! The signals that this process receives, which on Windows are console events.

use std::{
    io,
    sync::{
        Arc, Once,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{Receiver, Sender, channel},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT, SetConsoleCtrlHandler,
};

use super::console;
use crate::Signal;

/// No process ends by a signal here, so no job has this number.
pub const BROKEN_PIPE: i32 = 13;

struct Catcher {
    signals: Vec<Signal>,
    is_over: Arc<AtomicBool>,
    sender: Sender<Signal>,
}

static CATCHERS: Mutex<Vec<Catcher>> = Mutex::new(Vec::new());

/// Signals that wait. Console events cannot.
pub enum Postponed {}

impl Postponed {
    /// Whether a signal is waiting.
    pub fn has_come(&self) -> bool {
        match *self {}
    }
}

impl Drop for Postponed {
    fn drop(&mut self) {
        match *self {}
    }
}

/// Postpones these signals, if the system can.
pub fn postpone(_: &[Signal]) -> Option<Postponed> {
    None
}

/// Signals as they come, without end.
pub struct Caught(Receiver<Signal>);

/// Catches these signals. Once `is_over` is set, they have their usual effect again.
pub fn catch(signals: &[Signal], is_over: &Arc<AtomicBool>) -> io::Result<Caught> {
    static INSTALL: Once = Once::new();
    // SAFETY: the handler may run on any thread.
    INSTALL.call_once(|| _ = unsafe { SetConsoleCtrlHandler(Some(handle), 1) });
    let (sender, caught) = channel();
    if signals.contains(&Signal::Resize) {
        let sender = sender.clone();
        thread::Builder::new().spawn(move || watch_size(&sender))?;
    }
    CATCHERS.lock().push(Catcher { signals: signals.into(), is_over: is_over.clone(), sender });
    Ok(Caught(caught))
}

extern "system" fn handle(event: u32) -> i32 {
    let signal = match event {
        CTRL_C_EVENT => Signal::Interrupt,
        CTRL_BREAK_EVENT => Signal::Quit,
        CTRL_CLOSE_EVENT => Signal::HangUp,
        _ => Signal::Terminate,
    };
    let wants = |it: &&Catcher| it.signals.contains(&signal) && !it.is_over.load(Relaxed);
    let tell = |it: &Catcher| it.sender.send(signal).ok();
    let told = CATCHERS.lock().iter().filter(wants).filter_map(tell).count();
    if told > 0 && event >= CTRL_CLOSE_EVENT {
        // The process is ended as soon as this returns, and after five seconds in any case.
        thread::sleep(Duration::from_secs(5));
    }
    (told > 0).into()
}

/// Polls the console's size. A console reports a resize only in its input, which another thread
/// reads.
fn watch_size(sender: &Sender<Signal>) -> Option<()> {
    let mut known = console::size();
    loop {
        thread::sleep(Duration::from_millis(200));
        if std::mem::replace(&mut known, console::size()) != known {
            sender.send(Signal::Resize).ok()?;
        }
    }
}

impl Iterator for Caught {
    type Item = Signal;

    fn next(&mut self) -> Option<Signal> {
        self.0.recv().ok()
    }
}

/// Catches requests to end from now on, and resolves at the first. It needs tokio.
pub fn request_to_end() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut quit, mut close) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = quit.recv() => {}, _ = close.recv() => {} }
    })
}

/// Always `None`, because Windows has no signals to name.
pub fn name(_: i32) -> Option<&'static str> {
    None
}

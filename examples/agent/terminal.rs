//! Output that scrolls above a line being typed, or plain lines when there is no terminal.

use std::{
    io::{self, IsTerminal as _, Write as _},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use crossterm::{
    event::{self, Event, KeyCode, KeyEvent, KeyModifiers},
    terminal::{self, Clear, ClearType},
};
use outlast::text;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use unicode_truncate::UnicodeTruncateStr as _;

pub(crate) const KEYS: &str =
    "Ctrl-B moves calls to the background, Esc or Ctrl-C interrupts, Ctrl-D quits.";

pub(crate) enum Input {
    Line(String),
    Detach,
    Interrupt,
    Quit,
}

/// Holds the line being typed while the terminal is in raw mode.
#[derive(Clone, Default)]
pub(crate) struct Terminal(Arc<Mutex<Option<String>>>);

/// Gives the terminal back when it is dropped.
pub(crate) struct RawMode(Terminal);

impl Terminal {
    /// Reads input on a thread of its own. The channel closes at the end of piped input.
    pub(crate) fn listen(
        &self,
    ) -> io::Result<(UnboundedReceiver<io::Result<Input>>, Option<RawMode>)> {
        let (sender, inputs) = unbounded_channel();
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            thread::spawn(move || {
                io::stdin().lines().try_for_each(|line| sender.send(line.map(Input::Line)))
            });
            return Ok((inputs, None));
        }
        terminal::enable_raw_mode()?;
        *self.draft() = Some(String::new());
        self.print(KEYS);
        let this = self.clone();
        thread::spawn(move || {
            std::iter::repeat_with(event::read)
                .filter_map(|event| event.map(|event| this.edit(event)).transpose())
                .try_for_each(|input| sender.send(input))
        });
        Ok((inputs, Some(RawMode(self.clone()))))
    }

    /// Prints text from anywhere: no escape sequence in it reaches the terminal.
    pub(crate) fn print(&self, text: &str) {
        draw(&text::clean(text.as_bytes()), self.draft().as_deref());
    }

    fn edit(&self, event: Event) -> Option<Input> {
        let mut draft = self.draft();
        let line = draft.as_mut()?;
        if let Event::Key(KeyEvent { code, modifiers, .. }) = event {
            match (code, modifiers.contains(KeyModifiers::CONTROL)) {
                (KeyCode::Char('b'), true) => return Some(Input::Detach),
                (KeyCode::Char('c'), true) | (KeyCode::Esc, _) => return Some(Input::Interrupt),
                (KeyCode::Char('d'), true) if line.is_empty() => return Some(Input::Quit),
                (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => {
                    draw(&format!("> {line}"), Some(""));
                    return Some(Input::Line(std::mem::take(line)));
                }
                (KeyCode::Backspace, _) => drop(line.pop()),
                (KeyCode::Char(character), false) => line.push(character),
                _ => {}
            }
        }
        draw("", Some(line));
        None
    }

    fn draft(&self) -> MutexGuard<'_, Option<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn draw(text: &str, draft: Option<&str>) {
    let newline = if draft.is_some() { "\r\n" } else { "\n" };
    let mut output: String = text.lines().flat_map(|line| [line, newline]).collect();
    if let Some(draft) = draft {
        // A draft that wrapped could not be cleared, so only its end shows.
        let columns = terminal::size().map_or(80, |(columns, _)| usize::from(columns));
        let (end, _) = draft.unicode_truncate_start(columns.saturating_sub(3));
        output = format!("\r{}{output}> {end}", Clear(ClearType::CurrentLine));
    }
    // With nobody reading, the transcript still has everything.
    let _ = io::stdout().write_all(output.as_bytes()).and_then(|()| io::stdout().flush());
}

impl Drop for RawMode {
    fn drop(&mut self) {
        self.0.draft().take();
        let _ = terminal::disable_raw_mode();
        let _ = writeln!(io::stdout());
    }
}

//! Builds sh scripts, and quotes users' text so that it is never run as code.

/// A piece of POSIX sh. It is bytes, since arguments and paths need not be UTF-8.
#[derive(Debug, Clone, Default)]
#[must_use]
pub(super) struct Script(pub(super) Vec<u8>);

impl Script {
    pub(super) fn new(code: impl AsRef<[u8]>) -> Self {
        Self::default().code(code)
    }

    /// Adds our own code, as it is.
    pub(super) fn code(mut self, code: impl AsRef<[u8]>) -> Self {
        self.0.extend(code.as_ref());
        self
    }

    /// Adds any bytes but NUL, quoted, to the word that is being written.
    pub(super) fn text(self, text: impl AsRef<[u8]>) -> Self {
        let pieces: Vec<_> = text.as_ref().split(|&byte| byte == b'\'').collect();
        self.code("'").code(pieces.join(&br"'\''"[..])).code("'")
    }

    pub(super) fn argument(self, text: impl AsRef<[u8]>) -> Self {
        self.code(" ").text(text)
    }

    pub(super) fn arguments(self, words: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        words.into_iter().fold(self, Self::argument)
    }

    /// Adds a path on the far side. `~` and a relative path start from the home directory there.
    pub(super) fn path(self, path: impl AsRef<[u8]>) -> Self {
        match path.as_ref() {
            path @ [b'/', ..] => self.text(path),
            b"~" => self.code("\"$HOME\""),
            [b'~', b'/', rest @ ..] | rest => self.code("\"$HOME\"/").text(rest),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn every_byte_comes_through_a_real_shell_as_it_was_even_when_quoted_twice() {
        let text: Vec<u8> = (1..=255).chain(*b"'' $(exit 1) `x` \\' \n").collect();
        let inner = Script::new("printf %s").argument(&text);
        let outer = Script::new("eval").argument(inner.0);
        let output =
            Command::new("sh").arg("-c").arg(outlast_system::files::os_string(outer.0)).output();
        assert_eq!(output.unwrap().stdout, text);
    }
}

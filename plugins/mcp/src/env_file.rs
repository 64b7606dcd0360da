//! A stdio server's variables, with those of its `.env` file.

use std::{ffi::OsString, fs, io};

use super::Program;

impl Program {
    /// The variables to set, in order. If two have the same name, the later one wins.
    pub(super) fn variables(&self) -> io::Result<Vec<(OsString, OsString)>> {
        let Some((path, place)) = &self.env_file else { return Ok(self.env.clone()) };
        let path = self.cwd.clone().unwrap_or_default().join(path);
        let unreadable = |why| io::Error::other(format!("cannot read {}: {why}", path.display()));
        let text = fs::read_to_string(&path).map_err(|why| unreadable(why.to_string()))?;
        let mut variables = self.env[..*place].to_vec();
        for line in dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes()) {
            // The parser's own message quotes the line, which can hold a secret.
            let why = "each line must be NAME=VALUE, with quotes around a value that has spaces";
            let (name, value) = line.map_err(|_| unreadable(why.into()))?;
            variables.push((name.into(), value.into()));
        }
        variables.extend_from_slice(&self.env[*place..]);
        Ok(variables)
    }
}

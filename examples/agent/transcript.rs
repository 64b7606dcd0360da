//! A session's conversation, as a file with one JSON entry a line.

use std::{
    fs::{self, File},
    io::{Read as _, Write as _},
    path::Path,
};

use anyhow::Context as _;
use genai::chat::{ChatMessage, MessageContent, ToolCall, ToolResponse};
use outlast::{JobId, NoticeId, SessionId};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Entry {
    /// From the person, or from the subagent job of a parent session.
    Prompt {
        text: String,
        job: Option<JobId>,
    },
    Notice {
        id: NoticeId,
        text: String,
    },
    Reply {
        content: MessageContent,
    },
    /// `told` has the notices whose news is in this result.
    Result {
        call_id: String,
        text: String,
        told: Vec<NoticeId>,
    },
    /// The turn was interrupted, so a restart must not finish it.
    Stopped,
}

pub(crate) struct Transcript {
    file: File,
    entries: Vec<Entry>,
}

impl Transcript {
    pub(crate) fn open(directory: &Path, session: &SessionId) -> anyhow::Result<Self> {
        // A session's name may hold slashes and dots, and be longer than a file's.
        let path = directory.join(format!("{:x}.jsonl", Sha256::digest(session.as_str())));
        Self::read(directory, &path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn read(directory: &Path, path: &Path) -> anyhow::Result<Self> {
        fs::create_dir_all(directory)?;
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        File::open(directory)?.sync_all()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // A line that a crash cut short was never synced, so nothing was done on its strength.
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let entries = serde_json::Deserializer::from_slice(&bytes[..whole])
            .into_iter()
            .collect::<Result<_, _>>()?;
        file.set_len(whole as u64)?;
        Ok(Self { file, entries })
    }

    /// Returns once the entry is on disk. It blocks, so that a dropped turn never leaves half of one.
    pub(crate) fn append(&mut self, entry: Entry) -> anyhow::Result<()> {
        let line = serde_json::to_string(&entry)? + "\n";
        let written = self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data());
        written.context("cannot write the transcript")?;
        self.entries.push(entry);
        Ok(())
    }

    pub(crate) fn has_told(&self, notice: NoticeId) -> bool {
        self.entries.iter().any(|entry| match entry {
            Entry::Notice { id, .. } => *id == notice,
            Entry::Result { told, .. } => told.contains(&notice),
            _ => false,
        })
    }

    pub(crate) fn has_prompt_of(&self, subagent: JobId) -> bool {
        let is_its = |entry| matches!(entry, &Entry::Prompt { job, .. } if job == Some(subagent));
        self.entries.iter().any(is_its)
    }

    /// The latest reply's calls that have no result yet, each with a key that is the same after a
    /// restart. Some servers repeat call ids, so the key has the reply's position too.
    pub(crate) fn open_calls(&self) -> Vec<(String, ToolCall)> {
        let mut open = Vec::new();
        for (position, entry) in self.entries.iter().enumerate() {
            match entry {
                Entry::Reply { content } => {
                    let keyed = |call: &ToolCall| format!("{position}:{}", call.call_id);
                    open =
                        content.tool_calls().into_iter().map(|c| (keyed(c), c.clone())).collect();
                }
                Entry::Result { call_id, .. } => open.retain(|(_, call)| call.call_id != *call_id),
                _ => {}
            }
        }
        open
    }

    /// The answer that ended the latest turn, or `None` while that turn is unfinished.
    pub(crate) fn answer(&self) -> Option<String> {
        match self.entries.last() {
            None | Some(Entry::Stopped) => Some(String::new()),
            Some(Entry::Reply { content }) if !content.contains_tool_call() => {
                Some(content.joined_texts().unwrap_or_default())
            }
            Some(_) => None,
        }
    }

    pub(crate) fn messages(&self) -> Vec<ChatMessage> {
        let message = |entry: &Entry| match entry {
            Entry::Prompt { text, .. } | Entry::Notice { text, .. } => {
                Some(ChatMessage::user(text))
            }
            Entry::Reply { content } => {
                (!content.is_empty()).then(|| ChatMessage::assistant(content.clone()))
            }
            Entry::Result { call_id, text, .. } => Some(ToolResponse::new(call_id, text).into()),
            Entry::Stopped => None,
        };
        self.entries.iter().filter_map(message).collect()
    }
}

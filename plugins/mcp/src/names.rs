//! The names that a server's tool is listed under. They depend on no other tool, so they are stable.

use sha2::{Digest as _, Sha256};

/// The longest name that model APIs take.
const LONGEST: usize = 64;
/// The longest name that we generate. It leaves room for a host's prefix, such as `mcp__outlast__`.
const LONGEST_GENERATED: usize = 50;
/// How much of a server's name stays when the two names must be shortened.
const SERVER_PART: usize = 16;

/// `SERVER_TOOL`, even if that is too long or has characters that model APIs refuse.
pub(super) fn own(server: &str, tool: &str) -> String {
    format!("{server}_{tool}")
}

/// Names that model APIs take, best first.
pub(super) fn fitting(server: &str, tool: &str) -> Vec<String> {
    let own = own(server, tool);
    match own.len() <= LONGEST && own.chars().all(is_allowed) {
        true => vec![own, generate(server, tool, 8)],
        false => vec![generate(server, tool, 8), generate(server, tool, 16)],
    }
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Generates a name from as much of the two names as fits, and `digits` digits of their hash.
fn generate(server: &str, tool: &str, digits: usize) -> String {
    let allowed = |name: &str| name.replace(|it| !is_allowed(it), "_");
    let hash = format!("{:x}", Sha256::digest(format!("{server}\0{tool}")));
    let (mut server, tool, room) = (allowed(server), allowed(tool), LONGEST_GENERATED - digits - 1);
    server.truncate(room.saturating_sub(tool.len() + 1).max(SERVER_PART));
    let mut words = own(&server, &tool);
    words.truncate(room);
    format!("{words}_{}", &hash[..digits])
}

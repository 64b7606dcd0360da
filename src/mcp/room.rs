//! How much of a result each host shows its model. Results must stay within that, or a notice that
//! was cut off would be acknowledged unseen.

use outlast_protocol::text::Limit;

use super::Request;

pub(super) fn of(request: &Request) -> Limit {
    let bytes = match request.client_info().map(|client| client.name).as_deref() {
        // Claude Code replaces a result of over 50,000 characters or 25,000 tokens with a file's
        // path.
        Some("claude-code") => 40_000,
        // Codex cuts the middle out of a result of over 12,000 bytes, counting JSON escapes.
        Some(name) if name.starts_with("codex") => 9_000,
        _ => Limit::RESULT.bytes,
    };
    Limit { bytes, ..Limit::RESULT }
}

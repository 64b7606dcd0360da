//! Error messages for HTTP failures. Each says what to do, and shows no secret of the request.

use outlast_actors::text;
use reqwest::{
    StatusCode, Url,
    header::{HeaderMap, LOCATION, RETRY_AFTER},
};

use crate::fault::{Fault, Kind};

pub(super) const CUT_OFF: &str = "the connection ended before its answer. Look at its log before \
    you try again, since it may have acted on the request";
pub(super) const NO_ANSWER: &str = "it took the request and sent no answer. Look at its log before \
    you try again, since it may have acted on the request";
pub(super) const OLD_SSE: &str = "it speaks the old SSE transport, which Outlast does not offer. \
    Set `url` to its streamable HTTP address, which often ends in /mcp, or run `npx mcp-remote URL` \
    as a stdio server";
const MAYBE_OLD_SSE: &str = "Check `url`, which often ends in /mcp. The old SSE transport is not \
    offered: for a server that has no other, run `npx mcp-remote URL` as a stdio server";

/// Removes from `text` each part of the URL and the headers that could be a secret, since a server
/// can quote those in its errors.
pub(crate) fn redact(text: &str, url: &str, headers: &[(String, String)]) -> String {
    const SHORTEST: usize = 4;
    const SHORTEST_IN_PATH: usize = 12;
    // The last word of a value leaves out a scheme such as `Bearer`.
    let tokens = headers.iter().filter_map(|(_, value)| value.split_whitespace().last());
    let mut secrets: Vec<String> = tokens.map(Into::into).collect();
    if let Ok(url) = Url::parse(url) {
        let pairs = url.query().unwrap_or_default().split('&');
        let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let path = url.path().split('/').filter(|part| part.len() >= SHORTEST_IN_PATH);
        secrets.extend(values.chain(path).chain(url.password()).map(Into::into));
        secrets.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
        secrets.push(url.username().into());
    }
    secrets.retain(|secret| secret.len() >= SHORTEST);
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.iter().fold(text.into(), |text: String, secret| text.replace(secret, "[hidden]"))
}

/// Why a request got no response at all.
pub(super) fn unreached(error: reqwest::Error, url: &Url, proxy: Option<&str>) -> Fault {
    if error.is_redirect() {
        return Kind::Refusal.because("it redirects without end. Check `url`");
    }
    if !error.is_connect() {
        return Kind::Outage.because(CUT_OFF);
    }
    let host = url.host_str().unwrap_or_default();
    let place = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let is_late = error.is_timeout();
    let error = error.without_url();
    let causes = text::with_causes(&error);
    let has = |part| causes.contains(part);
    let words = if has("certificate") {
        let flaw = if has("xpired") || has("not valid yet") || has("NotValidYet") {
            "is out of date. Renew it, or check this machine's clock"
        } else if has("not valid for name") || has("NotValidForName") {
            "is for another name. Use that name in `url`"
        } else if has("CaUsedAsEndEntity") {
            "is not trusted, because it is an authority's own. Give the server one with CA:FALSE, \
             and set SSL_CERT_FILE to the PEM file of its signer before Outlast starts"
        } else {
            "is not trusted. Set SSL_CERT_FILE to the PEM file of its signer before Outlast starts"
        };
        return Kind::Refusal.because(format!("the TLS certificate of {place} {flaw}"));
    } else if has("corrupt message") {
        format!("{place} does not speak TLS. Try http:// in `url`")
    } else if has("fatal alert") || has("incompatible") || has("handshake") {
        format!(
            "the TLS handshake with {place} failed. It must take TLS 1.2 or 1.3, and ask for no client certificate"
        )
    } else if has("dns error") {
        format!("the host {host} was not found. Check `url` and the network")
    } else if has("refused") {
        format!("the connection to {place} was refused. Start the server, or check `url`")
    } else if is_late {
        format!("the connection to {place} timed out. Check `url` and the network")
    } else {
        let root = causes.rsplit(": ").next().unwrap_or_default();
        format!("{place} cannot be reached ({root}). Check `url` and the network")
    };
    let proxy = proxy.map(|name| format!(". {name} is set, so check that proxy, and NO_PROXY"));
    Kind::Outage.because(words + &proxy.unwrap_or_default())
}

/// Explains a response whose status is not 2xx. `said` is the message in its body.
pub(super) fn refused(
    status: StatusCode,
    headers: &HeaderMap,
    said: &str,
    url: &Url,
    has_session: bool,
) -> Fault {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let (kind, step) = match status.as_u16() {
        300..400 => {
            let target = header(LOCATION).and_then(|location| url.join(location).ok());
            let target = target.map(|to| to.origin().ascii_serialization() + to.path());
            let target = target.unwrap_or_else(|| "another address".into());
            let step = format!(
                "It redirects to {target}. If that is the server, put it in `url`. If it is a \
                 sign-in page, put a token in `headers`"
            );
            (Kind::Refusal, step)
        }
        401 | 403 => {
            let step = "Put a valid token in `headers`, as Authorization = \"Bearer TOKEN\". OAuth \
                is not offered: for a server that needs it, run `npx mcp-remote URL` as a stdio server";
            (Kind::Refusal, step.into())
        }
        400 | 404 | 410 if has_session => {
            (Kind::Refusal, "It may have restarted and lost our session. Try again".into())
        }
        400 | 404 | 405 | 406 | 410 | 415 => (Kind::Refusal, MAYBE_OLD_SSE.into()),
        407 => (Kind::Refusal, "Put the proxy's user and password in its variable".into()),
        413 => (Kind::Refusal, "Send a smaller input".into()),
        429 => {
            let seconds = header(RETRY_AFTER).and_then(|after| after.parse::<u32>().ok());
            let when = seconds.map_or("later".into(), |seconds| format!("in {seconds} s"));
            (Kind::Busy, format!("Try again {when}"))
        }
        408 | 500.. => {
            let step = "Look at its log, or try again later. It may have acted on the request";
            (Kind::Outage, step.into())
        }
        _ => (Kind::Refusal, "Check `url` and `headers`".into()),
    };
    let name = status.canonical_reason().map(|name| format!(" {name}")).unwrap_or_default();
    kind.because(format!("it answered HTTP {}{name}{}. {step}", status.as_u16(), quoted(said)))
}

/// Explains a 2xx response whose body is not MCP.
pub(super) fn not_mcp(is_page: bool, said: &str) -> Fault {
    let what = if is_page { "an HTML page" } else { "something" };
    Kind::Refusal.because(format!(
        "it answered with {what} that is not MCP{}. Check `url`, which often ends in /mcp, and \
         whether a sign-in or a proxy is in the way",
        quoted(said)
    ))
}

fn quoted(said: &str) -> String {
    if said.is_empty() { String::new() } else { format!(" ({})", text::one_line(said, 300)) }
}

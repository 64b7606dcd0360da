//! Sets up the HTTP client for one server: its redirects, its proxy and its certificates.

use std::{env, net::IpAddr, time::Duration};

use reqwest::{Url, redirect};

/// The connect timeout. It is less than the 10 seconds that rmcp gives `server/discover`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);

pub(super) fn build(url: &Url) -> Result<reqwest::Client, String> {
    let builder = || {
        // Other redirects would turn a POST into a GET, or show the headers to another host.
        let redirects = redirect::Policy::custom(|attempt| {
            let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
            if keeps_body && attempt.previous()[0].origin() == attempt.url().origin() {
                redirect::Policy::default().redirect(attempt)
            } else {
                attempt.stop()
            }
        });
        let builder = reqwest::Client::builder()
            .user_agent(concat!("outlast/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            // A reused connection can close just as a call is sent. Nobody would then know whether
            // the call ran.
            .pool_max_idle_per_host(0)
            .referer(false)
            .redirect(redirects);
        if is_local(url) { builder.no_proxy() } else { builder }
    };
    match builder().build() {
        // A machine with no certificates can still speak plain HTTP.
        Err(_) if url.scheme() == "http" => builder().tls_certs_only([]).build(),
        built => built,
    }
    .map_err(|_| {
        "no trusted certificates were found. Install the system's, or set SSL_CERT_FILE to a PEM \
         file of them before Outlast starts"
            .into()
    })
}

/// The name of the variable that may send requests for `url` through a proxy, if one is set.
pub(super) fn proxy_variable(url: &Url) -> Option<&'static str> {
    let names = match url.scheme() {
        "https" => ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"],
        _ => ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"],
    };
    let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
    names.into_iter().find(is_set).filter(|_| !is_local(url))
}

/// Whether the server is on this machine, in which case a proxy could not reach it.
fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

//! Reads a `d1:` URL. No message repeats a part of it, since any part may be a misplaced token.

use std::time::Duration;

use idempot_sqlite_statements::DEFAULT_TABLE;
use idempot_store::{Result, StoreError};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

const CLOUDFLARE: &str = "https://api.cloudflare.com/client/v4";

/// Has no `Debug`, since it holds the token.
pub(crate) struct Config {
    /// Where queries are posted.
    pub(crate) target: Url,
    pub(crate) token: String,
    pub(crate) table: String,
    pub(crate) create_table: bool,
    pub(crate) purge_interval: Duration,
}

impl Config {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let url = Url::parse(url).map_err(|_| malformed())?;
        if url.scheme() != "d1" {
            return Err(malformed());
        }
        let token = percent_decode_str(url.password().unwrap_or(url.username()));
        let token = token.decode_utf8_lossy().into_owned();
        if token.is_empty() {
            return Err(wrong("needs a token, as in `d1://:TOKEN@…`"));
        }

        let mut table = DEFAULT_TABLE.to_owned();
        let (mut create_table, mut tls, mut endpoint) = (true, None, None);
        for (name, value) in url.query_pairs() {
            let flag = || {
                let problem = format!("takes `{name}=true` or `false`");
                value.parse::<bool>().map_err(|_| wrong(&problem))
            };
            match &*name {
                "table" => table = value.into_owned(),
                "create_table" => create_table = flag()?,
                "tls" => tls = Some(flag()?),
                "endpoint" => endpoint = Some(value),
                _ => {
                    return Err(wrong(
                        "has an unknown option; it takes `table`, `create_table`, `tls` and `endpoint`",
                    ));
                }
            }
        }

        let host = url.host_str().ok_or_else(malformed)?;
        let names_a_worker = host.contains(['.', ':']) || url.port().is_some();
        let target = match (names_a_worker, tls, endpoint) {
            (true, tls, None) => worker_target(&url, tls.unwrap_or(true)),
            (false, None, endpoint) => api_target(&url, endpoint.as_deref().unwrap_or(CLOUDFLARE))?,
            _ => {
                return Err(wrong(
                    "takes `tls` with a Worker, `endpoint` with an account",
                ));
            }
        };
        Ok(Self {
            target: checked(&target)?,
            token,
            table,
            create_table,
            purge_interval: Duration::from_secs(60),
        })
    }
}

fn worker_target(url: &Url, tls: bool) -> String {
    let scheme = if tls { "https" } else { "http" };
    let place = &url[url::Position::BeforeHost..url::Position::AfterPath];
    format!("{scheme}://{place}")
}

fn api_target(url: &Url, endpoint: &str) -> Result<String> {
    let account = url.host_str().unwrap_or_default();
    let database = url.path().trim_matches('/');
    let is_id = |id: &str| !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    if !is_id(account) || !is_id(database) {
        return Err(wrong(
            "needs ids, not names, as in `d1://:TOKEN@ACCOUNT_ID/DATABASE_ID`",
        ));
    }
    let endpoint = endpoint.trim_end_matches('/');
    Ok(format!(
        "{endpoint}/accounts/{account}/d1/database/{database}/query"
    ))
}

/// Refuses a target to which the token would travel in the clear.
fn checked(target: &str) -> Result<Url> {
    let target = Url::parse(target).map_err(|_| wrong("has an invalid host or `endpoint`"))?;
    let is_loopback = match target.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    match target.scheme() {
        "https" => Ok(target),
        "http" if is_loopback => Ok(target),
        _ => Err(wrong("must use HTTPS, except on loopback")),
    }
}

fn malformed() -> StoreError {
    wrong(
        "must be `d1://:TOKEN@WORKER_HOST` or `d1://:TOKEN@ACCOUNT_ID/DATABASE_ID`, \
         with the token percent-encoded",
    )
}

fn wrong(problem: &str) -> StoreError {
    StoreError::misconfigured(format!("the D1 URL {problem}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_names_its_target() {
        for (url, target) in [
            (
                "d1://:a%2Fb@0a1b/2c-3d",
                "https://api.cloudflare.com/client/v4/accounts/0a1b/d1/database/2c-3d/query",
            ),
            (
                "d1://a%2Fb@0a/2c?endpoint=http://localhost:1/v4/",
                "http://localhost:1/v4/accounts/0a/d1/database/2c/query",
            ),
            ("d1://:a%2Fb@keys.example", "https://keys.example/"),
            (
                "d1://app:a%2Fb@keys.example:8443/db?table=t",
                "https://keys.example:8443/db",
            ),
            ("d1://:a%2Fb@[::1]:8787?tls=false", "http://[::1]:8787/"),
        ] {
            let config = Config::parse(url).unwrap();
            assert_eq!((config.target.as_str(), &*config.token), (target, "a/b"));
        }
    }

    #[test]
    fn a_wrong_url_is_named_without_its_token() {
        for (url, cause) in [
            ("https://:hunter2@keys.example", "must be `d1://"),
            ("d1://:hunter2/x@keys.example", "percent-encoded"),
            ("d1://keys.example/hunter2", "needs a token"),
            ("d1://:hunter2@0a1b", "needs ids"),
            ("d1://:hunter2@0a1b/orders", "needs ids"),
            ("d1://:hunter2@keys.example?hunter2", "unknown option"),
            ("d1://:hunter2@keys.example?tls=hunter2", "`tls=true`"),
            ("d1://:hunter2@keys.example?tls=false", "HTTPS"),
            ("d1://:hunter2@0a/1b?endpoint=http://api.example", "HTTPS"),
            ("d1://:hunter2@0a/1b?endpoint=api", "invalid host"),
            ("d1://:hunter2@0a/1b?tls=false", "with a Worker"),
        ] {
            let message = Config::parse(url).err().unwrap().to_string();
            assert!(message.contains(cause), "{url}: {message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}

//! Reads a `sqlite:` URL. It is no URL by the standard, whose host would be a relative path here.

use idempot_store::{Result, StoreError};
use percent_encoding::percent_decode_str;
use rusqlite::{Connection, OpenFlags};

use crate::builder::Options;
use crate::error::classify;

const MEMORY: &str = ":memory:";

/// The database that a URL names.
#[derive(Debug, PartialEq)]
pub(crate) struct Location {
    path: String,
    create: bool,
}

impl Location {
    pub(crate) fn parse(url: &str) -> Result<(Self, Options)> {
        let rest = match url.split_once(':') {
            Some((scheme, rest)) if matches!(&*scheme.to_lowercase(), "sqlite" | "sqlite3") => rest,
            _ => return Err(wrong("must start with `sqlite:`")),
        };
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let path = percent_decode_str(path)
            .decode_utf8()
            .map_err(|_| wrong("has a path that is not UTF-8"))?;
        let mut location = Self {
            // SQLAlchemy's spelling has a third slash.
            path: if path == "/:memory:" { MEMORY } else { &path }.to_owned(),
            create: true,
        };

        let mut options = Options::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let duration = || {
                let problem = format!("takes a `{name}` with a unit, such as `5s`");
                humantime::parse_duration(&value).map_err(|_| wrong(&problem))
            };
            match (&*name, &*value) {
                ("mode", "rwc") => location.create = true,
                ("mode", "rw") => location.create = false,
                ("mode", "memory") => location.path = MEMORY.to_owned(),
                ("mode", _) => return Err(wrong("takes `mode=rwc`, `rw` or `memory`")),
                // The store has one connection, so there is nothing to share a cache with.
                ("cache", "shared" | "private") => {}
                ("cache", _) => return Err(wrong("takes `cache=shared` or `private`")),
                ("table", _) => options.table = value.into_owned(),
                ("create_table", _) => {
                    options.create_table = value
                        .parse()
                        .map_err(|_| wrong("takes `create_table=true` or `false`"))?;
                }
                ("busy_timeout", _) => options.busy_timeout = duration()?,
                ("purge_interval", _) => options.purge_interval = duration()?,
                _ => {
                    return Err(wrong(&format!(
                        "has the unknown option {name:?}; \
                         it takes `table`, `create_table`, `busy_timeout`, `purge_interval` and `mode`"
                    )));
                }
            }
        }
        // SQLite would open a temporary database, and lose every record at exit.
        if location.path.is_empty() {
            return Err(wrong("needs a file, as in `sqlite://keys.db`"));
        }
        Ok((location, options))
    }

    pub(crate) fn open(&self) -> Result<Connection> {
        let mut flags = OpenFlags::default();
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, self.create);
        Connection::open_with_flags(&self.path, flags).map_err(classify)
    }
}

fn wrong(problem: &str) -> StoreError {
    StoreError::misconfigured(format!("the SQLite URL {problem}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_names_its_file() {
        for (url, path) in [
            ("sqlite://keys.db", "keys.db"),
            ("sqlite:keys.db", "keys.db"),
            ("SQLite3://./data/Keys.db?mode=rwc", "./data/Keys.db"),
            ("sqlite:///abs/keys.db", "/abs/keys.db"),
            ("sqlite:/abs/keys.db?cache=private", "/abs/keys.db"),
            ("sqlite://my%20keys%3F+1.db", "my keys?+1.db"),
            (r"sqlite://C:\data\keys.db", r"C:\data\keys.db"),
            ("sqlite::memory:", MEMORY),
            ("sqlite://:memory:", MEMORY),
            ("sqlite:///:memory:", MEMORY),
            ("sqlite://?mode=memory&cache=shared", MEMORY),
        ] {
            assert_eq!(Location::parse(url).unwrap().0.path, path, "{url}");
        }
    }
}

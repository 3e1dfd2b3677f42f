//! Builds each command in a buffer of the right size, and reads the replies.

use std::io::Write as _;
use std::sync::LazyLock;

use idempot_redis_scripts as lua;
use idempot_store::{Fence, Record, RecordId, Result, StoreError, Ttl, Write, packed};
use redis::{Arg, Cmd, RedisWrite, Value};

use crate::error::unexpected_reply;

/// The default of the server's `proto-max-bulk-len`, less what packing adds.
pub(crate) const MAX_PAYLOAD: usize = (512 << 20) - packed::MAX_OVERHEAD;

/// Room for everything in a command but the prefix and the value.
const MOST_ARGUMENTS: usize = 7;
const MOST_FIXED_BYTES: usize = 160;

pub(crate) struct Script {
    source: String,
    hash: String,
}

impl Script {
    /// With a `#!lua` line a script counts as a write, so a replica refuses even the one that
    /// reads. `allow-oom` lets a full server take the results of operations that have already run.
    fn new(body: &str) -> Self {
        let source = format!("#!lua flags=allow-oom\n{body}");
        let hash = redis::Script::new(&source).get_hash().to_owned();
        Self { source, hash }
    }

    pub(crate) fn load(&self) -> Cmd {
        redis::cmd("SCRIPT").arg("LOAD").arg(&self.source).take()
    }

    /// The same call for a server that lacks the script. `EVAL` also leaves it cached on just the
    /// node that needs it.
    pub(crate) fn with_source(&self, by_hash: &Cmd) -> Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(&self.source);
        for argument in by_hash.args_iter().skip(2) {
            if let Arg::Simple(bytes) = argument {
                command.write_arg(bytes);
            }
        }
        command
    }
}

pub(crate) static COMPLETE: LazyLock<Script> = LazyLock::new(|| Script::new(lua::COMPLETE));
pub(crate) static READ: LazyLock<Script> = LazyLock::new(|| Script::new(lua::READ));
pub(crate) static SET_LIFE: LazyLock<Script> = LazyLock::new(|| Script::new(lua::SET_LIFE));
pub(crate) static REMOVE: LazyLock<Script> = LazyLock::new(|| Script::new(lua::REMOVE));

/// The commands on the keys under one prefix.
pub(crate) struct Commands {
    pub(crate) prefix: String,
}

impl Commands {
    pub(crate) fn claim(&self, write: &Write) -> Result<Cmd> {
        let mut command = self.command(packed::len(write));
        command.write_arg(b"SET");
        self.add_key(&mut command, write.id);
        add_value(&mut command, write)?;
        command.write_arg(b"NX");
        command.write_arg(b"GET");
        if let Some(millis) = write.ttl.millis() {
            command.write_arg(b"PX");
            command.arg(millis);
        }
        Ok(command)
    }

    pub(crate) fn complete(&self, write: &Write) -> Result<Cmd> {
        let mut command = self.call(&COMPLETE, write.id, packed::len(write));
        command.write_arg(&packed::owner_prefix(write.token));
        add_life(&mut command, write.ttl);
        add_value(&mut command, write)?;
        Ok(command)
    }

    pub(crate) fn read(&self, id: RecordId) -> Cmd {
        self.call(&READ, id, 0)
    }

    pub(crate) fn set_life(&self, id: RecordId, fence: &[u8], ttl: Ttl) -> Cmd {
        let mut command = self.call(&SET_LIFE, id, 0);
        command.write_arg(fence);
        add_life(&mut command, ttl);
        command
    }

    pub(crate) fn remove(&self, id: RecordId, fence: &[u8]) -> Cmd {
        let mut command = self.call(&REMOVE, id, 0);
        command.write_arg(fence);
        command
    }

    fn command(&self, value_len: usize) -> Cmd {
        let bytes = MOST_FIXED_BYTES + self.prefix.len() + value_len;
        Cmd::with_capacity(MOST_ARGUMENTS, bytes)
    }

    fn call(&self, script: &Script, id: RecordId, value_len: usize) -> Cmd {
        let mut command = self.command(value_len);
        command.write_arg(b"EVALSHA");
        command.write_arg(script.hash.as_bytes());
        command.write_arg(b"1");
        self.add_key(&mut command, id);
        command
    }

    fn add_key(&self, command: &mut Cmd, id: RecordId) {
        command.write_arg_fmt(format_args!("{}{id}", self.prefix));
    }
}

fn add_life(command: &mut Cmd, ttl: Ttl) {
    match ttl.millis() {
        Some(millis) => _ = command.arg(millis),
        None => command.write_arg(b""),
    }
}

/// Adds [`packed::pack`] of the write, without a buffer in between.
fn add_value(command: &mut Cmd, write: &Write) -> Result<()> {
    if write.payload.len() > MAX_PAYLOAD {
        return Err(StoreError::too_large("the record is too large for Redis"));
    }
    let header = packed::header(write)?;
    let mut argument = command.writer_for_next_arg();
    for part in [&header[..], &write.fingerprint, &write.payload] {
        // Writing to memory cannot fail.
        let _ = argument.write_all(part);
    }
    Ok(())
}

/// The reply to [`Commands::claim`]: the record that stood before it.
pub(crate) fn earlier_record(id: RecordId, reply: Value) -> Result<Option<Record>> {
    match reply {
        Value::Nil => Ok(None),
        Value::BulkString(value) => packed::unpack(id, value.into()).map(Some),
        _ => Err(unexpected_reply()),
    }
}

/// The reply to [`Commands::read`].
pub(crate) fn dated_record(id: RecordId, reply: Value) -> Result<Option<Record>> {
    let pair = match reply {
        Value::Int(0) => return Ok(None),
        Value::Array(pair) => <[Value; 2]>::try_from(pair),
        _ => return Err(unexpected_reply()),
    };
    let Ok([Value::BulkString(value), Value::Int(pttl)]) = pair else {
        return Err(unexpected_reply());
    };
    let record = packed::unpack(id, value.into())?;
    Ok(Some(record.with_remaining(lua::remaining(pttl))))
}

/// The reply to a fenced script.
pub(crate) fn fence(reply: Value) -> Result<Fence> {
    match reply {
        Value::Int(0) => Ok(Fence::Lost),
        Value::Int(1) => Ok(Fence::Held),
        _ => Err(unexpected_reply()),
    }
}

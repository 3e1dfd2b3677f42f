//! The store's calls as values, so that they can be delayed, repeated and tampered with.

use std::fmt::Debug;

use idempot_store::{
    Claim, Fence, Owner, Record, RecordId, Result, Store, Token, Ttl, Write, async_trait,
};

/// A call of the [`Store`] method of the same name.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "`Store` documents each")]
pub enum Op {
    Claim(Write),
    Renew(Owner, Ttl),
    Complete(Write),
    Release(Owner),
    Get(RecordId),
    SetTtl(Owner, Ttl),
    Delete(Owner),
}

impl Op {
    /// The method's name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Claim(_) => "claim",
            Self::Renew(..) => "renew",
            Self::Complete(_) => "complete",
            Self::Release(_) => "release",
            Self::Get(_) => "get",
            Self::SetTtl(..) => "set_ttl",
            Self::Delete(_) => "delete",
        }
    }

    /// The record that the call is about, and the token that it carries.
    pub fn target(&self) -> (RecordId, Option<Token>) {
        match self {
            Self::Claim(write) | Self::Complete(write) => (write.id, Some(write.token)),
            Self::Renew(owner, _)
            | Self::Release(owner)
            | Self::SetTtl(owner, _)
            | Self::Delete(owner) => (owner.id, Some(owner.token)),
            Self::Get(id) => (*id, None),
        }
    }
}

/// What a call comes to.
#[derive(Clone, Debug)]
pub enum Effect {
    /// It has changed the record, or found the caller's own claim.
    Done,
    /// It has changed nothing. A claim or a read gives the record that stands.
    Unchanged(Option<Record>),
}

impl Effect {
    fn fence(self) -> Fence {
        Fence::held_if(matches!(self, Self::Done))
    }

    fn record(self) -> Option<Record> {
        match self {
            Self::Done => None,
            Self::Unchanged(record) => record,
        }
    }
}

/// Something that answers calls.
pub trait Endpoint: Debug + Send + Sync + 'static {
    /// Answers one call.
    fn send(&self, op: Op) -> impl Future<Output = Result<Effect>> + Send;
}

/// An [`Endpoint`] as a [`Store`].
#[derive(Clone, Debug)]
pub struct AsStore<E>(pub E);

#[async_trait]
impl<E: Endpoint> Store for AsStore<E> {
    async fn claim(&self, write: &Write) -> Result<Claim> {
        let effect = self.0.send(Op::Claim(write.clone())).await?;
        Ok(effect.record().map_or(Claim::Owned, Claim::Taken))
    }

    async fn renew(&self, owner: Owner, lease: Ttl) -> Result<Fence> {
        Ok(self.0.send(Op::Renew(owner, lease)).await?.fence())
    }

    async fn complete(&self, write: &Write) -> Result<Fence> {
        Ok(self.0.send(Op::Complete(write.clone())).await?.fence())
    }

    async fn release(&self, owner: Owner) -> Result<()> {
        self.0.send(Op::Release(owner)).await.map(drop)
    }

    async fn get(&self, id: RecordId) -> Result<Option<Record>> {
        Ok(self.0.send(Op::Get(id)).await?.record())
    }

    async fn set_ttl(&self, owner: Owner, ttl: Ttl) -> Result<Fence> {
        Ok(self.0.send(Op::SetTtl(owner, ttl)).await?.fence())
    }

    async fn delete(&self, owner: Owner) -> Result<Fence> {
        Ok(self.0.send(Op::Delete(owner)).await?.fence())
    }
}

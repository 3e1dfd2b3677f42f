use sha2::Digest;

/// The hash behind fingerprints, and behind keys that are derived from a payload.
///
/// It must resist collisions: two requests with one digest count as one request. Record ids always
/// use SHA-256.
pub trait Hasher: Send + Sync + 'static {
    /// The digest of the pieces, joined with nothing between them.
    fn digest(&self, pieces: &[&[u8]]) -> [u8; 32];
}

/// SHA-256, the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sha256;

impl Hasher for Sha256 {
    fn digest(&self, pieces: &[&[u8]]) -> [u8; 32] {
        let mut hash = sha2::Sha256::new();
        for piece in pieces {
            hash.update(piece);
        }
        hash.finalize().into()
    }
}

/// BLAKE3, which is the faster one on large bodies and on processors without SHA instructions.
#[cfg(feature = "blake3")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Blake3;

#[cfg(feature = "blake3")]
impl Hasher for Blake3 {
    fn digest(&self, pieces: &[&[u8]]) -> [u8; 32] {
        if let [whole] | [whole, []] = pieces {
            return blake3::hash(whole).into();
        }
        let mut hash = blake3::Hasher::new();
        for piece in pieces {
            hash.update(piece);
        }
        hash.finalize().into()
    }
}

use std::time::Duration;

/// How long a record lives, counted from the moment that the store acts on the call.
///
/// Whole milliseconds, from one to a hundred years, or for ever. Zero is left out because several
/// stores read it as "never expires", and the upper end keeps every store's date arithmetic in range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ttl(u64);

impl Ttl {
    /// The record never expires. Greater than every other value.
    pub const FOREVER: Self = Self(u64::MAX);

    const LONGEST_MILLIS: u64 = 100 * 366 * 24 * 60 * 60 * 1000;

    /// A life of this many milliseconds, brought into range.
    pub const fn from_millis(millis: u64) -> Self {
        Self(match millis {
            0 => 1,
            1..Self::LONGEST_MILLIS => millis,
            _ => Self::LONGEST_MILLIS,
        })
    }

    /// The life in milliseconds, never zero; `None` for [`Ttl::FOREVER`].
    pub fn millis(self) -> Option<u64> {
        (self != Self::FOREVER).then_some(self.0)
    }

    /// The life as a duration; `None` for [`Ttl::FOREVER`].
    pub fn duration(self) -> Option<Duration> {
        self.millis().map(Duration::from_millis)
    }
}

impl From<Duration> for Ttl {
    /// Rounds up to a whole millisecond.
    fn from(duration: Duration) -> Self {
        let millis = duration.as_nanos().div_ceil(1_000_000);
        Self::from_millis(u64::try_from(millis).unwrap_or(u64::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_duration_becomes_zero_or_eternal() {
        assert_eq!(Ttl::from(Duration::ZERO).millis(), Some(1));
        assert_eq!(Ttl::from(Duration::from_micros(1001)).millis(), Some(2));
        assert_eq!(Ttl::from(Duration::MAX).millis(), Some(Ttl::LONGEST_MILLIS));
        assert!(Ttl::from(Duration::MAX) < Ttl::FOREVER);
    }
}

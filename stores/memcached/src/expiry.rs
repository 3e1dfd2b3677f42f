//! Translates between lives and Memcached's expiry times.

use std::time::{SystemTime, UNIX_EPOCH};

use idempot_store::Ttl;

/// Memcached reads any larger number as a Unix time.
const LONGEST_RELATIVE: u64 = 30 * 24 * 60 * 60;
const NEVER: i64 = 0;

/// The server samples a clock of whole seconds once a second, so its time can be almost two
/// seconds behind and catch up right after a write.
const CLOCK_LAG: u64 = 2;

/// The expiry time with which an item lives at least this long.
pub(crate) fn exptime(ttl: Ttl) -> i64 {
    exptime_at(ttl, SystemTime::now())
}

fn exptime_at(ttl: Ttl, now: SystemTime) -> i64 {
    let Some(millis) = ttl.millis() else {
        return NEVER;
    };
    let mut seconds = millis.div_ceil(1000) + CLOCK_LAG;
    if seconds > LONGEST_RELATIVE {
        seconds += now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    }
    // The server's dates end in January 2038.
    i32::try_from(seconds).map_or(NEVER, i64::from)
}

/// The life that an item is sure to have, given the seconds that the server reports.
pub(crate) fn remaining(seconds: i64) -> Ttl {
    u64::try_from(seconds).map_or(Ttl::FOREVER, |seconds| {
        Ttl::from_millis(seconds.saturating_sub(CLOCK_LAG).saturating_mul(1000))
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn lives_round_up_then_become_dates_then_never_end() {
        const NOW: i64 = 1_800_000_000;
        const MONTH: i64 = 2_592_000;
        let now = UNIX_EPOCH + Duration::from_secs(NOW as u64);
        let of_millis = |millis: i64| exptime_at(Ttl::from_millis(millis as u64), now);
        assert_eq!([1, 1000, 1001].map(of_millis), [3, 3, 4]);
        assert_eq!(of_millis((MONTH - 2) * 1000), MONTH);
        assert_eq!(of_millis((MONTH - 1) * 1000), NOW + MONTH + 1);
        let last = i64::from(i32::MAX);
        assert_eq!(of_millis((last - NOW - 2) * 1000), last);
        assert_eq!(of_millis((last - NOW - 1) * 1000), NEVER);
        assert_eq!(exptime_at(Ttl::FOREVER, now), NEVER);
    }
}

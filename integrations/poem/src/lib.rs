//! idempot for poem.

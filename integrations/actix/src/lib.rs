//! idempot for actix-web.

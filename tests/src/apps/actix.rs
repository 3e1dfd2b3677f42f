//! The probe app on actix.

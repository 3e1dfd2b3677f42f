//! The probe app on rocket.

//! The probe app on poem.

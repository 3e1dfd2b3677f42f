//! The compile errors of the attribute: each file under `cases/` has its snapshot beside it.

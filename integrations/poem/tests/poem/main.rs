//! What is particular to poem. The behaviour that all frameworks share has a suite of its own.

mod app;
mod attributes;
mod disconnects;
mod errors;
mod extractors;
mod limits;
mod responses;
mod wiring;

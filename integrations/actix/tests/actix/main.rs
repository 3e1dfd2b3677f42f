//! What is particular to actix-web, over real sockets. The shared suite has the rest.

mod attributes;
mod bodies;
mod disconnects;
mod extractors;
mod handle;
mod middleware;
mod responses;
mod server;

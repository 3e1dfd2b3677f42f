//! The probe app as a process. [`idempot_probe::server`] lists its variables.

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    idempot_probe::server::run().await
}

//! The probe app as a process. [`idempot_tests::server`] lists its variables.

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    idempot_tests::server::run().await
}

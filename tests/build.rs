//! Makes the probe's programs and the suites quick to start.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // They are started thousands of times, and would apply some 300,000 relocations each time.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg=-no-pie");
    }
}

//! Compiles the probe's proto file, and makes its programs quick to start.

fn main() {
    println!("cargo::rerun-if-changed=probe.proto");
    // They are started thousands of times, and would apply some 300,000 relocations each time.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg=-no-pie");
    }
    #[cfg(feature = "tonic")]
    tonic_prost_build::compile_fds(protox::compile(["probe.proto"], ["."]).unwrap()).unwrap();
}

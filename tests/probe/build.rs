//! Compiles the probe's proto file.

fn main() {
    println!("cargo::rerun-if-changed=probe.proto");
    #[cfg(feature = "tonic")]
    tonic_prost_build::compile_fds(protox::compile(["probe.proto"], ["."]).unwrap()).unwrap();
}

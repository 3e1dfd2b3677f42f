//! After a change to a message, `TRYBUILD=overwrite` rewrites the snapshots.

mod accepted;

macro_rules! folders {
    ($($(#[$condition:meta])* $folder:ident,)*) => {$(
        $(#[$condition])*
        #[test]
        fn $folder() {
            trybuild::TestCases::new().compile_fail(concat!("cases/", stringify!($folder), "/*.rs"));
        }
    )*};
}

folders! {
    function,
    #[cfg(feature = "axum")] options,
    #[cfg(feature = "axum")] axum,
    #[cfg(feature = "transaction")] transaction,
    #[cfg(feature = "actix")] actix,
    #[cfg(feature = "poem")] poem,
    #[cfg(feature = "rocket")] rocket,
}

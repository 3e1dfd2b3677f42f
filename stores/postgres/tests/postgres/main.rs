//! The store against a real PostgreSQL server.

mod backend;
mod server_side;
#[path = "../../../sqlx-common/tests/suite/mod.rs"]
mod suite;

mod postgres {
    use idempot_postgres::PostgresStore;
    use idempot_store::conformance;
    use sqlx::PgPool;

    use crate::suite::site::{url, with_options};

    const PLAIN: &str = "IDEMPOT_TEST_POSTGRES_URL";
    const TLS: &str = "IDEMPOT_TEST_POSTGRES_TLS_URL";

    async fn connect(variable: &str, options: &[(&str, &str)]) -> PostgresStore {
        let url = with_options(&url(variable), options);
        PostgresStore::connect(url.as_str()).await.unwrap()
    }

    async fn on_a_serializable_pool() -> PostgresStore {
        let options = [("options", "-c default_transaction_isolation=serializable")];
        let pool = PgPool::connect(with_options(&url(PLAIN), &options).as_str()).await;
        PostgresStore::builder(pool.unwrap()).build().await.unwrap()
    }

    conformance!(
        #[ignore = "needs a server: use tests/run"]
        plain,
        connect(PLAIN, &[]).await
    );
    conformance!(
        #[ignore = "needs a server: use tests/run"]
        tls,
        connect(TLS, &[]).await
    );
    conformance!(
        #[ignore = "needs a server: use tests/run"]
        repeatable_read,
        connect(PLAIN, crate::backend::REPEATABLE_READ).await
    );
    conformance!(
        #[ignore = "needs a server: use tests/run"]
        serializable_app_pool,
        on_a_serializable_pool().await
    );

    crate::suite!(PLAIN);
    crate::cases! { server_side, PLAIN, Own, crate::server_side:
        a_request_is_two_statements_and_a_replay_writes_nothing
        the_search_path_counts_only_at_the_start
        a_terminated_session_is_replaced
        a_read_only_server_is_unavailable
    }
    crate::cases! { certificates, TLS, Own, crate::server_side:
        an_unknown_authority_is_refused
    }
}

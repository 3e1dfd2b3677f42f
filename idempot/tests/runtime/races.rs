//! Fifty callers with one payload, on real stores and real threads.

use futures_util::future::join_all;
use idempot::Idempot;
use idempot_test_support::new_key;

use crate::support::{Failure, Runs};

const CALLERS: usize = 50;

async fn in_one_process(url: &str) {
    // Callers on one handle meet at its gate, so only several handles race in the store.
    for handles in [1, CALLERS] {
        let store = std::sync::Arc::new(idempot::store::connect(url).await.unwrap());
        let handle = |_| {
            Idempot::builder(store.clone())
                .store_timeout("20s")
                .wait("2m")
        };
        let handles: Vec<_> = (0..handles).map(|n| handle(n).build().unwrap()).collect();
        let (payload, runs, started) = (new_key(), Runs::default(), Runs::default());
        let callers = handles.iter().cycle().take(CALLERS).map(|idempot| {
            let (run, runs, started) = (idempot.run(&payload), runs.clone(), started.clone());
            tokio::spawn(async move {
                started.next().await.unwrap();
                let operation = || async move {
                    runs.next().await?;
                    while started.count() < CALLERS {
                        tokio::task::yield_now().await;
                    }
                    Ok::<_, Failure>(new_key())
                };
                run.execute(operation).await.unwrap()
            })
        });
        let receipts: Vec<_> = join_all(callers).await.into_iter().flatten().collect();
        assert_eq!((runs.count(), receipts.len()), (1, CALLERS));
        assert!(receipts.iter().all(|each| each.value == receipts[0].value));
        assert_eq!(receipts.iter().filter(|each| !each.replayed).count(), 1);
    }
}

#[cfg(any(feature = "sqlite", feature = "redis", feature = "postgres"))]
mod processes {
    use std::fs;
    use std::path::Path;

    use futures_util::future::join_all;
    use idempot::Idempot;
    use idempot_test_support::{Spy, eventually, new_key};

    use super::CALLERS;
    use crate::support::{Child, Failure, childs_argument};

    /// `test` is the caller's own name: each child runs it again, and takes the first branch.
    pub async fn race(test: &str, url: impl Fn(&Path) -> String) {
        if let Some(folder) = childs_argument() {
            return compete(&url(folder.as_ref()), folder.as_ref()).await;
        }
        let folder = tempfile::tempdir().unwrap();
        let children = [(); 2].map(|()| Child::spawn(test, folder.path().to_str().unwrap()));
        children.into_iter().for_each(Child::assert_passes);

        let ran = notes(folder.path(), "ran");
        assert_eq!(ran.len(), 1);
        assert_eq!(notes(folder.path(), "got"), vec![ran[0].clone(); CALLERS]);
    }

    async fn compete(url: &str, folder: &Path) {
        let spy = Spy::new(idempot::store::connect(url).await.unwrap());
        let builder = Idempot::builder(spy.clone()).store_timeout("20s");
        let idempot = builder.wait("2m").build().unwrap();
        note(folder, "ready", "");
        eventually("both are ready", async || notes(folder, "ready").len() == 2).await;

        let operation = async || {
            let value = new_key();
            note(folder, "ran", &value);
            let contested = async || notes(folder, "polls").len() + notes(folder, "ran").len() > 1;
            eventually("the other process waits or runs", contested).await;
            Ok::<_, Failure>(value)
        };
        let callers = (0..CALLERS / 2).map(async |_| {
            let receipt = idempot.run(folder).execute(operation).await.unwrap();
            note(folder, "got", &receipt.value);
        });
        let watcher = async {
            let mut claims = 0;
            let polls = async || {
                claims += spy
                    .take_calls()
                    .iter()
                    .filter(|call| **call == "claim")
                    .count();
                claims > 1
            };
            eventually("this process polls", polls).await;
            note(folder, "polls", "");
            std::future::pending().await
        };
        tokio::select! {
            _ = join_all(callers) => {}
            () = watcher => {}
        }
    }

    fn note(folder: &Path, kind: &str, text: &str) {
        fs::write(folder.join(format!("{}.{kind}", new_key())), text).unwrap();
    }

    fn notes(folder: &Path, kind: &str) -> Vec<String> {
        let paths = fs::read_dir(folder)
            .unwrap()
            .map(|file| file.unwrap().path());
        paths
            .filter(|path| path.extension() == Some(kind.as_ref()))
            .map(|path| fs::read_to_string(path).unwrap())
            .collect()
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn memory_in_one_process() {
    in_one_process("memory://").await;
}

#[cfg(any(feature = "sqlite", feature = "redis", feature = "postgres"))]
macro_rules! shared_store {
    ($(#[$ignore:meta])? $name:ident, $url:expr) => {
        mod $name {
            fn url(folder: &std::path::Path) -> String {
                let url: fn(&std::path::Path) -> String = $url;
                url(folder)
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
            $(#[$ignore])?
            async fn in_one_process() {
                super::in_one_process(&url(tempfile::tempdir().unwrap().path())).await;
            }

            #[tokio::test]
            $(#[$ignore])?
            async fn in_two_processes() {
                let test = concat!("races::", stringify!($name), "::in_two_processes");
                super::processes::race(test, url).await;
            }
        }
    };
}

#[cfg(feature = "sqlite")]
shared_store!(sqlite, |folder| format!(
    "sqlite://{}/keys.db",
    folder.display()
));

#[cfg(feature = "redis")]
shared_store!(
    #[ignore = "needs a server: use tests/run"]
    redis,
    |_| idempot_test_support::server_url("REDIS")
);

#[cfg(feature = "postgres")]
shared_store!(
    #[ignore = "needs a server: use tests/run"]
    postgres,
    |_| idempot_test_support::server_url("POSTGRES")
);

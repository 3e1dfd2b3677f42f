//! `#[idempotent]` on plain functions and methods.

use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use idempot::{Attempt, ErrorKind, Idempot, Identifier, Name, RunError, idempotent};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::{Failure, Runs, memory, secs};

struct App {
    idempot: Idempot,
    runs: Runs,
    sent: Vec<String>,
}

struct User {
    team: String,
    name: String,
}

fn app() -> App {
    App {
        idempot: memory(),
        runs: Runs::default(),
        sent: Vec::new(),
    }
}

fn user(team: &str, name: &str) -> User {
    User {
        team: team.into(),
        name: name.into(),
    }
}

#[idempotent(with = app.idempot, namespace = "welcome", scope = user.team, key = user.name, ttl = "1h")]
async fn welcome(app: &App, user: User, _subject: &str) -> Result<usize, Failure> {
    drop(user);
    app.runs.lasting(secs(1)).await
}

#[tokio::test(start_paused = true)]
async fn a_function_runs_once_per_key_and_compares_nothing_else() {
    let app = app();
    assert_eq!(welcome(&app, user("a", "ann"), "Hi").await, Ok(1));
    assert_eq!(welcome(&app, user("a", "ann"), "Hello").await, Ok(1));
    assert_eq!(welcome(&app, user("b", "ann"), "Hi").await, Ok(2));
    let nameless = welcome(&app, user("a", ""), "Hi").await;
    assert_eq!(nameless, Err(Failure::Refused(ErrorKind::KeyInvalid)));

    let name = Name::key("ann").scope("a").namespace("welcome");
    assert!(app.idempot.entry(name).unwrap().exists().await.unwrap());
    tokio::time::sleep(secs(3600)).await;
    assert_eq!(welcome(&app, user("a", "ann"), "Hi").await, Ok(3));
}

#[tokio::test(start_paused = true)]
async fn its_future_can_be_spawned_and_duplicates_wait() {
    let app = Arc::new(app());
    let callers = [(); 50].map(|()| {
        let app = app.clone();
        tokio::spawn(async move { welcome(&app, user("a", "ann"), "Hi").await })
    });
    for caller in callers {
        assert_eq!(caller.await.unwrap(), Ok(1));
    }
}

#[tokio::test]
async fn only_what_the_fingerprint_names_is_compared() {
    #[idempotent(with = app.idempot, namespace = "order", key = (id, "v1"), fingerprint = order, exclude = "at")]
    async fn place(app: &App, id: u8, order: &Value) -> Result<usize, Failure> {
        app.runs.next().await
    }

    let app = app();
    assert_eq!(place(&app, 1, &json!({"sku": 1, "at": 1})).await, Ok(1));
    assert_eq!(place(&app, 1, &json!({"sku": 1, "at": 2})).await, Ok(1));
    let other = place(&app, 1, &json!({"sku": 2, "at": 1})).await;
    assert_eq!(other, Err(Failure::Refused(ErrorKind::KeyReused)));
}

trait Consumer {
    fn consume(&self, id: u8) -> impl Future<Output = Result<usize, Failure>> + Send;
}

impl Consumer for App {
    #[idempotent(with = self.idempot, namespace = "consume", key = id)]
    async fn consume(&self, id: u8) -> Result<usize, Failure> {
        self.runs.next().await
    }
}

impl App {
    #[idempotent(with = self.idempot, namespace = "send", key = to)]
    async fn send(&mut self, mut to: String) -> idempot::Result<usize> {
        to.make_ascii_uppercase();
        self.sent.push(to);
        Ok(self.sent.len())
    }

    #[idempotent(with = self.idempot, namespace = "shared", key = 1)]
    async fn shared(self: Arc<Self>) -> Result<usize, Failure> {
        Self::count(&self).await
    }

    #[idempotent(with = self.idempot, namespace = "finish", key = 1)]
    async fn finish(self) -> idempot::Result<Vec<String>> {
        Ok(self.sent)
    }

    async fn count(&self) -> Result<usize, Failure> {
        self.runs.next().await
    }
}

#[tokio::test]
async fn methods_take_any_receiver() {
    let calls = async {
        let mut app = app();
        for (to, number) in [("ann", 1), ("ann", 1), ("bob", 2)] {
            assert_eq!(app.send(to.into()).await.unwrap(), number);
        }
        assert_eq!((app.consume(1).await, app.consume(1).await), (Ok(1), Ok(1)));
        let app = Arc::new(app);
        assert_eq!(app.clone().shared().await, Ok(2));
        assert_eq!(app.clone().shared().await, Ok(2));
        let app = Arc::into_inner(app).unwrap();
        assert_eq!(app.finish().await.unwrap(), ["ANN", "BOB"]);
    };
    tokio::spawn(calls).await.unwrap();
}

#[tokio::test]
async fn generics_patterns_and_bodies_that_are_not_send() {
    #[idempotent(with = idempot, namespace = "first", key = key)]
    async fn first<'a, T, const N: usize>(
        idempot: &'a Idempot,
        key: impl Identifier,
        items: &'a [T; N],
    ) -> idempot::Result<T>
    where
        T: Clone + Serialize + DeserializeOwned,
    {
        Ok(items[0].clone())
    }

    #[idempotent(with = idempot, namespace = "greet", key = name)]
    async fn greet(
        idempot: Idempot,
        User { name, .. }: User,
        word: Rc<dyn Display>,
        _: u8,
    ) -> idempot::Result<String> {
        tokio::task::yield_now().await;
        Ok(format!("{word} {name}"))
    }

    let idempot = memory();
    assert_eq!(first(&idempot, 1, &[5, 6]).await.unwrap(), 5);
    assert_eq!(first(&idempot, "1", &[7]).await.unwrap(), 5);
    for word in ["Hi", "Hello"] {
        let greeting = greet(idempot.clone(), user("a", "ann"), Rc::new(word), 0);
        assert_eq!(greeting.await.unwrap(), "Hi ann");
    }
}

#[tokio::test]
async fn question_marks_and_returns_end_only_the_operation() {
    type AnyError = Box<dyn std::error::Error + Send + Sync>;

    #[idempotent(with = idempot, namespace = "parse", key = 1)]
    async fn parse(idempot: &Idempot, text: &str) -> Result<Box<[u8]>, AnyError> {
        if text.is_empty() {
            return Err("empty".into());
        }
        if text.parse::<u8>()? == 0 {
            // This coerces only if the return type is known here.
            return Ok(Box::new([0]));
        }
        Ok(Box::new([1]))
    }

    let idempot = memory();
    assert_eq!(parse(&idempot, "").await.unwrap_err().to_string(), "empty");
    assert!(
        parse(&idempot, "x")
            .await
            .unwrap_err()
            .is::<std::num::ParseIntError>()
    );
    assert_eq!(*parse(&idempot, "0").await.unwrap(), [0]);
    assert_eq!(*parse(&idempot, "9").await.unwrap(), [0]);
}

#[tokio::test]
async fn keep_all_replays_an_error() {
    #[idempotent(with = app.idempot, namespace = "decline", scope = global, key = 1, keep = all)]
    async fn decline(app: &App) -> Result<usize, Failure> {
        app.runs.declined().await
    }

    let app = app();
    assert_eq!(decline(&app).await, Err(Failure::Declined(1)));
    assert_eq!(decline(&app).await, Err(Failure::Declined(1)));
}

#[tokio::test]
async fn an_attempt_is_supplied_and_its_steps_are_recorded() {
    #[idempotent(with = app.idempot, namespace = "pay", key = order)]
    async fn pay(
        app: &App,
        #[allow(unused_mut)] mut attempt: Attempt,
        order: u8,
        fails: bool,
    ) -> Result<(String, usize), Failure> {
        let charge = attempt
            .step("charge", || app.runs.next())
            .await
            .map_err(RunError::flatten)?;
        if fails {
            return Err(Failure::Declined(0));
        }
        Ok((attempt.key().to_owned(), charge))
    }

    let calls = async {
        let app = app();
        assert_eq!(pay(&app, 7, true).await, Err(Failure::Declined(0)));
        assert_eq!(pay(&app, 7, false).await, Ok(("7".into(), 1)));
    };
    tokio::spawn(calls).await.unwrap();
}

#[tokio::test]
async fn it_works_inside_another_macro() {
    macro_rules! job {
        ($name:ident, $namespace:literal, $returned:ty) => {
            #[idempotent(with = app.idempot, namespace = $namespace, key = id)]
            async fn $name(app: &App, id: u8) -> $returned {
                app.runs.next().await
            }
        };
    }
    job!(export, "export", Result<usize, Failure>);

    let app = app();
    assert_eq!(
        (export(&app, 1).await, export(&app, 1).await),
        (Ok(1), Ok(1))
    );
}

/// rustc proves `Send` with lifetimes erased, which generic plumbing can get in the way of.
#[tokio::test]
async fn types_that_hold_lifetimes_can_be_spawned() {
    type AnyError = Box<dyn std::error::Error + Send + Sync>;
    type Text = std::borrow::Cow<'static, str>;
    type Greeting = Arc<dyn Display + Send + Sync>;

    async fn speak(greeting: &Greeting) -> Result<Text, AnyError> {
        tokio::task::yield_now().await;
        Ok(greeting.to_string().into())
    }

    #[idempotent(with = idempot, namespace = "greet", key = name)]
    async fn greet(
        idempot: &Idempot,
        attempt: Attempt,
        greeting: Greeting,
        name: &str,
    ) -> Result<Text, AnyError> {
        let step = attempt.step("speak", || speak(&greeting)).await;
        step.map_err(RunError::flatten)
    }

    let calls = async {
        let (idempot, greeting) = (memory(), Arc::new("Hi") as Greeting);
        let run = idempot.run(&1).execute(|| speak(&greeting)).await;
        assert_eq!(run.unwrap().value, "Hi");
        let run = idempot
            .run(&2)
            .execute_with(async |_| speak(&greeting).await)
            .await;
        assert_eq!(run.unwrap().value, "Hi");
        assert_eq!(greet(&idempot, greeting, "ann").await.unwrap(), "Hi");
    };
    tokio::spawn(calls).await.unwrap();
}

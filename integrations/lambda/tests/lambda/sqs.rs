use std::cell::RefCell;

use idempot::store::memory::MemoryStore;
use idempot::store::postgres::PostgresStore;
use idempot::store::postgres::sqlx::{self, Connection, PgConnection};
use idempot::{Idempot, Name};
use idempot_lambda::{SqsBatch, SqsBatchResponse, SqsEvent, SqsMessage};
use idempot_test_support::{new_key, server_url};
use serde_json::json;

const STANDARD: &str = "arn:aws:sqs:eu-west-1:000000000000:orders";
const FIFO: &str = "arn:aws:sqs:eu-west-1:000000000000:orders.fifo";

/// Each message is its id, its group and its body.
fn event(queue: &str, messages: &[(&str, &str, &str)]) -> SqsEvent {
    let records = messages.iter().map(|(id, group, body)| {
        json!({
            "messageId": id,
            "body": body,
            "attributes": { "MessageGroupId": group },
            "eventSourceARN": queue,
        })
    });
    serde_json::from_value(json!({ "Records": Vec::from_iter(records) })).unwrap()
}

/// The ids that have run and those that are reported, each as one text.
async fn process(batch: &SqsBatch, event: SqsEvent) -> (String, String) {
    let ran = RefCell::new(String::new());
    let report = batch.process(event, async |message, _| {
        ran.borrow_mut().extend(message.message_id.as_deref());
        end_as_told(&message)
    });
    let reported = reported(report.await);
    (ran.take(), reported)
}

fn end_as_told(message: &SqsMessage) -> Result<(), &'static str> {
    match message.body.as_deref() {
        Some("fails") => Err("it failed"),
        Some("panics") => panic!("the message asked for it"),
        _ => Ok(()),
    }
}

fn reported(report: SqsBatchResponse) -> String {
    let failures = report.batch_item_failures.into_iter();
    failures.map(|failure| failure.item_identifier).collect()
}

fn both(ran: &str, reported: &str) -> (String, String) {
    (ran.to_owned(), reported.to_owned())
}

#[tokio::test]
async fn each_message_runs_once_and_failures_come_again() {
    let batch = SqsBatch::new(Idempot::new(MemoryStore::new()));
    let messages = [
        ("a", "g", ""),
        ("b", "g", "fails"),
        ("c", "g", "panics"),
        ("d", "g", ""),
        ("a", "g", ""),
    ];
    assert_eq!(
        process(&batch, event(STANDARD, &messages)).await,
        both("abcd", "bc")
    );
    assert_eq!(
        process(&batch, event(STANDARD, &messages)).await,
        both("bc", "bc")
    );
    assert_eq!(
        process(&batch, event("another queue", &messages[..1])).await,
        both("a", "")
    );
}

#[tokio::test]
async fn a_fifo_group_stops_at_a_failure_or_a_duplicate_in_flight() {
    let idempot = Idempot::new(MemoryStore::new());
    let elsewhere = idempot.entry(Name::key("e").namespace(FIFO)).unwrap();
    let token = elsewhere.register().await.unwrap().record.token();
    let batch = SqsBatch::new(idempot);
    let messages = [
        ("a", "1", ""),
        ("b", "1", "fails"),
        ("c", "2", ""),
        ("d", "1", ""),
        ("e", "3", ""),
        ("f", "3", ""),
    ];
    assert_eq!(
        process(&batch, event(FIFO, &messages)).await,
        both("abc", "bdef")
    );
    elsewhere.complete(token, &()).await.unwrap();
    assert_eq!(
        process(&batch, event(FIFO, &messages[4..])).await,
        both("f", "")
    );
}

#[tokio::test]
async fn a_key_from_the_message_finds_what_was_sent_twice() {
    let idempot = Idempot::new(MemoryStore::new());
    let batch = SqsBatch::new(idempot.clone())
        .key(|message| {
            message
                .body
                .as_ref()?
                .strip_prefix("order ")
                .map(str::to_owned)
        })
        .options(|run| run.namespace("shipping"));
    let messages = [
        ("a", "", "order 1"),
        ("b", "", "order 1"),
        ("c", "", "no key"),
        ("d", "", "order "),
    ];
    assert_eq!(
        process(&batch, event(STANDARD, &messages)).await,
        both("a", "cd")
    );
    let entry = idempot.entry(Name::key(1).namespace("shipping")).unwrap();
    assert!(entry.exists().await.unwrap());
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn on_postgres_only_the_messages_that_succeed_leave_a_row() {
    let url = server_url("postgres");
    let mut db = PgConnection::connect(&url).await.unwrap();
    let create = sqlx::query("CREATE TABLE IF NOT EXISTS shipped (queue TEXT, id TEXT)");
    create.execute(&mut db).await.unwrap();
    let batch = SqsBatch::new(Idempot::new(PostgresStore::connect(&url).await.unwrap()));
    let queue = new_key();
    let mut deliver = async |messages| {
        let ship = async |tx: &mut PgConnection, message: SqsMessage, _| {
            let insert = sqlx::query("INSERT INTO shipped VALUES ($1, $2)");
            let insert = insert.bind(&queue).bind(&message.message_id);
            insert.execute(tx).await.unwrap();
            end_as_told(&message)
        };
        let report = batch.process_in_transaction(event(&queue, messages), ship);
        let reported = reported(report.await);
        let rows = sqlx::query_scalar("SELECT id FROM shipped WHERE queue = $1 ORDER BY id");
        let rows: Vec<String> = rows.bind(&queue).fetch_all(&mut db).await.unwrap();
        (rows.concat(), reported)
    };

    let first = [("a", "", ""), ("b", "", "fails"), ("c", "", "panics")];
    assert_eq!(deliver(&first).await, both("a", "bc"));
    let again = [("a", "", ""), ("b", "", ""), ("c", "", "")];
    assert_eq!(deliver(&again).await, both("abc", ""));
}

use idempot::runner::Run;
use idempot::{ErrorKind, Name};
use serde_json::json;

use crate::support::{Failure, forbidden, memory, refusal, spied};

#[tokio::test]
async fn bad_input_is_named_and_reaches_neither_store_nor_operation() {
    use ErrorKind::{BodyInvalid, KeyInvalid, Misconfigured};

    let (idempot, spy) = spied();
    let nested = |depth| (0..depth).fold(json!(0), |inner, _| json!([inner]));
    let cases: [(Run, _, _); _] = [
        (idempot.run(&f64::NAN), BodyInvalid, "NaN"),
        (idempot.run(&[Some(f32::INFINITY)]), BodyInvalid, "infinity"),
        (
            idempot.run(&f64::NEG_INFINITY).key(1),
            BodyInvalid,
            "infinity",
        ),
        (idempot.run(&nested(257)), BodyInvalid, "256"),
        (
            idempot.run(&Failure::Refused(KeyInvalid)),
            BodyInvalid,
            "fails to serialize",
        ),
        (idempot.run(&1).key(""), KeyInvalid, "empty"),
        (idempot.run(&1).key(("", "")), KeyInvalid, "empty"),
        (idempot.run(&1).ttl("soon"), Misconfigured, "`ttl`"),
        (idempot.run(&1).lease("0s"), Misconfigured, "`lease`"),
        (idempot.run(&1).exclude("$["), Misconfigured, "`exclude`"),
    ];
    for (run, kind, cause) in cases {
        let error = refusal(run.execute(forbidden::<()>).await);
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(cause), "{cause:?} in: {error}");
        assert!(!error.is_retryable());
    }
    assert!(spy.take_calls().is_empty());
    idempot.run(&nested(256)).id().unwrap();
}

#[tokio::test]
async fn a_result_that_no_longer_decodes_is_an_error_that_does_not_quote_it() {
    let idempot = memory();
    let old = async || Ok::<_, Failure>("tok_secret".to_owned());
    idempot.run(&1).execute(old).await.unwrap();

    let error = refusal(idempot.run(&1).execute(forbidden::<u64>).await);
    assert_eq!(error.kind(), ErrorKind::Undecodable);
    let message = format!("{error:?}");
    assert!(message.contains("`u64`") && !message.contains("tok_secret"));
    let again = idempot.run(&1).execute(forbidden::<String>).await;
    assert_eq!(again.unwrap().value, "tok_secret");
}

#[tokio::test]
async fn bad_names_and_values_are_refused_by_entries() {
    let idempot = memory();
    let kind = |name| idempot.entry(name).unwrap_err().kind();
    assert_eq!(kind(Name::key("")), ErrorKind::KeyInvalid);
    assert_eq!(kind(Name::header_key("\"open")), ErrorKind::KeyInvalid);
    assert_eq!(kind(Name::payload(&f64::NAN)), ErrorKind::BodyInvalid);
    let batch = idempot.entries([Name::key(1), Name::key("")]);
    assert_eq!(batch.unwrap_err().kind(), ErrorKind::KeyInvalid);
    let no_payload = Name::key(1).derived_key();
    assert_eq!(no_payload.unwrap_err().kind(), ErrorKind::KeyMissing);

    let entry = idempot.entry(Name::key(1)).unwrap().max_response(8);
    let unserializable = Failure::Refused(ErrorKind::InFlight);
    let errors = [
        entry.register_completed("far too long").await.unwrap_err(),
        entry.register_completed(&unserializable).await.unwrap_err(),
        entry.change_ttl("soon").await.unwrap_err(),
    ];
    assert_eq!(
        errors.map(|error| error.kind()),
        [
            ErrorKind::BodyTooLarge,
            ErrorKind::BodyInvalid,
            ErrorKind::Misconfigured
        ]
    );
    assert!(!entry.exists().await.unwrap());
}

#[test]
fn what_a_payload_says_of_its_failure_is_only_in_the_source() {
    struct Card;

    impl serde::Serialize for Card {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("card 4242 is locked"))
        }
    }

    let error = Name::payload(&Card).derived_key().unwrap_err();
    assert_eq!(error.to_string(), "the payload fails to serialize");
    let source = std::error::Error::source(&error).unwrap();
    assert_eq!(source.to_string(), "card 4242 is locked");
}

//! What becomes of a record when a broker answers with an error code, beside what the Java client does.

use tidegate::Outcome;

use super::*;

/// The codes whose exceptions extend `RetriableException`, after which the Java client repeats either request.
const JAVA_RETRIES: &[i16] = &[
    2, 3, 5, 6, 7, 9, 13, 14, 15, 16, 19, 20, 41, 51, 56, 70, 71, 72, 74, 75, 78, 80, 83, 84, 88,
    89, 100, 103, 106, 122, 123,
];

struct Row {
    api: Api,
    /// How many requests are refused. The first InitProducerId is answered before any batch waits for it.
    times: usize,
    idempotent: bool,
    /// The other codes after which the Java client goes on, as of `Sender.completeBatch`,
    /// `TransactionManager.canRetry` and `InitProducerIdHandler`. After the rest it fails the records.
    java: &'static [ErrorCode],
    /// The codes after which only this client goes on.
    beyond_java: &'static [ErrorCode],
}

const TABLE: [Row; 3] = [
    Row {
        api: Api::Produce,
        times: 1,
        idempotent: true,
        java: &[
            ErrorCode::MESSAGE_TOO_LARGE,
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
            ErrorCode::DUPLICATE_SEQUENCE_NUMBER,
            ErrorCode::UNKNOWN_PRODUCER_ID,
        ],
        beyond_java: &[
            ErrorCode::BROKER_NOT_AVAILABLE,
            ErrorCode::RECORD_LIST_TOO_LARGE,
            ErrorCode::INVALID_PRODUCER_EPOCH,
            ErrorCode::REBOOTSTRAP_REQUIRED,
        ],
    },
    Row {
        api: Api::Produce,
        times: 1,
        idempotent: false,
        java: &[ErrorCode::MESSAGE_TOO_LARGE, ErrorCode::DUPLICATE_SEQUENCE_NUMBER],
        beyond_java: &[
            ErrorCode::BROKER_NOT_AVAILABLE,
            ErrorCode::RECORD_LIST_TOO_LARGE,
            ErrorCode::REBOOTSTRAP_REQUIRED,
        ],
    },
    Row {
        api: Api::InitProducerId,
        times: 2,
        idempotent: true,
        java: &[],
        beyond_java: &[
            ErrorCode::UNKNOWN_SERVER_ERROR,
            ErrorCode::BROKER_NOT_AVAILABLE,
            ErrorCode::REBOOTSTRAP_REQUIRED,
        ],
    },
];

#[deadline::test(start_paused = true)]
async fn the_producer_goes_on_after_every_code_that_the_java_client_does() {
    let mut wrong = Vec::new();
    for Row { api, times, idempotent, java, beyond_java } in TABLE {
        for code in (-1..=129).filter(|&code| code != 0).chain([9999]).map(ErrorCode::new) {
            let rig = Rig::cold(cluster(1, 1), |p| p.idempotent(idempotent)).await;
            let fault = rig.cluster.inject(Fault::error(code).api(api).times(times));
            let [first, _] = <[_; 2]>::try_from(join_all(rig.send(0, 0..2).await).await).unwrap();
            assert_eq!(fault.hits(), times, "{api:?}, {code}");

            let goes_on = JAVA_RETRIES.contains(&code.get())
                || java.contains(&code)
                || beyond_java.contains(&code);
            let is_stored = goes_on && code != ErrorCode::DUPLICATE_SEQUENCE_NUMBER;
            // Where the Java client's producer would be dead, this one still takes later records.
            offsets(rig.send(0, 2..3).await).await;
            let expected = (
                if goes_on { Ok(()) } else { Err(Some(code)) },
                if is_stored { upto(3) } else { vec![2] },
            );
            let seen = (first.map(drop).map_err(|failed| failed.error().code()), rig.stored(0));
            if seen != expected {
                wrong.push(format!("{api:?}, idempotent {idempotent}, {code}: {seen:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[deadline::test(start_paused = true)]
async fn a_batch_that_is_always_called_corrupt_fails_after_four_attempts() {
    let rig = Rig::warm(cluster(1, 1), defaults).await;
    let fault = rig.cluster.inject(refuse(ErrorCode::CORRUPT_MESSAGE));
    let failed = failure(rig.send(0, 0..1).await).await;
    assert_eq!((failed.outcome(), fault.hits()), (Outcome::NotWritten, 4));
}

#[deadline::test(start_paused = true)]
async fn a_producer_id_comes_from_the_one_broker_that_has_any() {
    for able in 1..=3 {
        let rig = Rig::cold(cluster(3, 1), |p| p.delivery_timeout(secs(5))).await;
        for broker in (1..=3).filter(|&broker| broker != able) {
            let loading = Fault::error(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
            rig.cluster.inject(loading.api(Api::InitProducerId).broker(broker));
        }
        assert_eq!(offsets(rig.send(0, 0..1).await).await, [0]);
    }
}

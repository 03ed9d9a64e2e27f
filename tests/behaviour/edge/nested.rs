//! The guard against repeating a write reaches into setups, nested runs and spawned tasks.

use std::future::pending;
use std::io;

use futures::FutureExt;
use steadline::{Output, Pipeline, Verdict, source, spawn, transform};
use tokio::time::sleep;

use super::Reply::{Fine, Hangs};
use super::writes::in_node;
use super::{READS, RESET, Service, WRITES, secs};

async fn write(service: Service) -> io::Result<usize> {
    Ok(WRITES.call(|| service.ask()).await?)
}

#[transform]
async fn inner(_item: &u8, service: Service) -> io::Result<usize> {
    write(service).await
}

#[source(node_retry = 3, allow(input_ignored))]
async fn asks(#[output] _out: &mut Output<u8>, #[setup] service: &Service) -> io::Result<()> {
    service.ask().await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn a_setup_that_has_made_a_write_is_not_repeated() {
    // What fails is the setup itself, and then the body after it.
    for fails_in_setup in [true, false] {
        let service = Service::new(&[Fine, RESET]);
        let shared = service.clone();
        let open = move || {
            let service = shared.clone();
            async move {
                write(service.clone()).await?;
                if fails_in_setup {
                    service.ask().await?;
                }
                io::Result::Ok(service)
            }
        };
        let error = Pipeline::new(asks(open)).collect().await.unwrap_err();
        assert_eq!((error.verdict(), service.calls()), (Verdict::Unknown, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_in_a_nested_run_or_a_spawned_task_keeps_the_node_from_being_repeated() {
    let scripts: [super::writes::Script; 4] = [
        |it| {
            async move {
                inner(it.clone()).call(0).await.unwrap();
                it.ask().await
            }
            .boxed()
        },
        |it| {
            let nested = Pipeline::iter([0]).then(inner(it.clone())).collect();
            async move {
                nested.await.unwrap();
                it.ask().await
            }
            .boxed()
        },
        |it| {
            async move {
                spawn(write(it.clone())).await??;
                it.ask().await
            }
            .boxed()
        },
        |it| {
            let nested = spawn(inner(it.clone()).call(0));
            async move {
                nested.await?.unwrap();
                it.ask().await
            }
            .boxed()
        },
    ];
    for script in scripts {
        assert_eq!(in_node(&[Fine, RESET], script).await, (Verdict::Unknown, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_spawned_write_counts_even_if_its_task_is_never_awaited() {
    let neglect = async |service| {
        let _task = spawn(write(service));
        pending::<io::Result<usize>>().await
    };
    let service = Service::new(&[Hangs]);
    let error = READS.call(|| neglect(service.clone())).await.unwrap_err();
    assert_eq!((error.verdict(), service.calls()), (Verdict::Unknown, 1));

    let in_a_node = in_node(&[Fine], |service| {
        let task = spawn(write(service));
        async move {
            let _task = task;
            pending().await
        }
        .boxed()
    });
    assert_eq!(in_a_node.await, (Verdict::Unknown, 1));
}

#[tokio::test(start_paused = true)]
async fn a_spawned_task_that_only_reads_or_is_dropped_first_leaves_the_node_free_to_repeat() {
    let reads = in_node(&[RESET], |it| {
        async move { spawn(async move { it.ask().await }).await? }.boxed()
    });
    assert_eq!(reads.await, (Verdict::Transient, 3));

    let too_late = in_node(&[RESET], |service| {
        let writer = service.clone();
        let task = spawn(sleep(secs(1)).then(|()| write(writer)));
        async move {
            let _task = task;
            service.ask().await
        }
        .boxed()
    });
    assert_eq!(too_late.await, (Verdict::Transient, 3));
}

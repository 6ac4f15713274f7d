//! The pool, and the statements for one schema.

use std::time::Duration;

use abide_domain::ports::StoreError;
use abide_store_sql::{Call, Dialect, Row, Statements};
use deadpool_postgres::{Manager, Object, Pool};
use sea_query::PostgresQueryBuilder;
use tokio::time::timeout;

use crate::{
    ConnectError, LeaseClock, PostgresOptions,
    error::pool_error,
    hints::Channel,
    migrate,
    pipeline::{Pipeline, decode},
    tls,
    transaction::BatchSql,
    url,
};

type Result<T> = std::result::Result<T, StoreError>;

pub(crate) struct Database {
    pool: Pool,
    pub(crate) statements: Statements,
    pub(crate) batch: BatchSql,
    pub(crate) channel: Channel,
    pub(crate) timeout: Duration,
}

impl Database {
    pub(crate) async fn connect(
        options: &PostgresOptions,
        url: &str,
    ) -> std::result::Result<Self, ConnectError> {
        let url::Target { config, trust, schema } = url::parse(url)?;
        let schema = options.schema.clone().or(schema).unwrap_or_else(|| "abide".into());
        url::check_schema(&schema)?;
        let tls = tls::connector(&trust)?;
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()));
        let pool = pool.max_size(options.pool_size).build();
        let pool = pool.map_err(|error| ConnectError::Settings(error.to_string()))?;
        let statements = Statements::new(&Dialect {
            builder: || PostgresQueryBuilder,
            placeholder: '$',
            schema: Some(schema.clone()),
            clock: match options.lease_clock {
                LeaseClock::Database => "(extract(epoch FROM statement_timestamp()) * 1000)::int8",
                LeaseClock::Caller => "NULL::int8",
            },
        });
        let batch = BatchSql::new(&schema, &statements);
        let channel = Channel::new(config, tls, &schema);
        let database = Self { pool, statements, batch, channel, timeout: options.timeout };
        migrate::apply(&mut **database.connection().await?, &schema, &options.migrate).await?;
        Ok(database)
    }

    pub(crate) async fn read(&self, calls: Vec<Call<'static>>) -> Result<Vec<Vec<Row>>> {
        let (mut pipeline, count) = (Pipeline::default(), calls.len());
        let snapshot = count > 1;
        if snapshot {
            pipeline.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        }
        for Call { sql, params } in calls {
            pipeline.call(self.statements.text(sql), params);
        }
        if snapshot {
            pipeline.script("COMMIT");
        }
        let client = self.connection().await?;
        let result = self.in_time(pipeline.run(&client)).await;
        let results = self.settle(client, result).await?;
        let results = results.iter().skip(snapshot.into()).take(count);
        results.map(|rows| rows.iter().map(decode).collect()).collect()
    }

    pub(crate) async fn connection(&self) -> Result<Object> {
        self.in_time(async { self.pool.get().await.map_err(pool_error) }).await
    }

    pub(crate) async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| Err(StoreError::Unavailable(format!("no answer in {:?}", self.timeout)));
        timeout(self.timeout, work).await.unwrap_or_else(late)
    }

    /// Gives the connection back only if it is known to work and to be outside a transaction.
    pub(crate) async fn settle<T>(&self, client: Object, result: Result<T>) -> Result<T> {
        let sound = match &result {
            Ok(_) => true,
            Err(StoreError::Unavailable(_)) => false,
            Err(_) => {
                matches!(timeout(self.timeout, client.batch_execute("ROLLBACK")).await, Ok(Ok(())))
            }
        };
        if !sound {
            drop(Object::take(client));
        }
        result
    }
}

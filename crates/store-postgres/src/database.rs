//! The pool, and the statements for one schema.

use std::time::Duration;

use abide_domain::ports::StoreError;
use abide_store_sql::{Call, Dialect, Row, Statements};
use deadpool_postgres::{Manager, ManagerConfig, Object, Pool, QueueMode};
use sea_query::PostgresQueryBuilder;
use tokio::time::timeout;

use crate::{
    ConnectError, LeaseClock, PostgresOptions,
    argument::scalar,
    connector::Connector,
    error::pool_error,
    hints::Channel,
    migrate,
    pipeline::{Pipeline, Rows, decode},
    reserve, tls,
    transaction::BatchSql,
    url,
};

type Result<T> = std::result::Result<T, StoreError>;

/// The server overrates the cost of a poll once many sessions run, and would compile it each time.
const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off";

pub(crate) struct Database {
    /// One connection a lane, so that no flood of reads holds up a heartbeat, and so that few
    /// connections plan the writes.
    pub(crate) writers: Pool,
    readers: Pool,
    pub(crate) statements: Statements,
    pub(crate) batch: BatchSql,
    pub(crate) reserve: String,
    pub(crate) channel: Channel,
    pub(crate) timeout: Duration,
}

impl Database {
    pub(crate) async fn connect(
        options: &PostgresOptions,
        url: &str,
    ) -> std::result::Result<Self, ConnectError> {
        let url::Target { config, tls, fallback, schema } = url::parse(url)?;
        let schema = options.schema.clone().or(schema).unwrap_or_else(|| "abide".into());
        url::check_schema(&schema)?;
        let connector = Connector { tls: tls::connector(&tls)?, fallback };
        let pool = |size| {
            let manager =
                Manager::from_connect(config.clone(), connector.clone(), ManagerConfig::default());
            let pool = Pool::builder(manager).max_size(size);
            // The connection that was used last is the likeliest to have a statement prepared.
            let pool = pool.queue_mode(QueueMode::Lifo).build();
            pool.map_err(|error| ConnectError::Settings(error.to_string()))
        };
        let writers = pool(options.lanes())?;
        let readers = pool(options.pool_size - options.lanes())?;
        let clock = match options.lease_clock {
            LeaseClock::Database => "(extract(epoch FROM statement_timestamp()) * 1000)::int8",
            LeaseClock::Caller => "NULL::int8",
        };
        let statements = Statements::new(&Dialect {
            builder: || PostgresQueryBuilder,
            placeholder: '$',
            schema: Some(schema.clone()),
            clock,
            find_text: "strpos",
            arrays: true,
        });
        let batch = BatchSql::new(&schema, &statements);
        let channel = Channel::new(config, connector, &schema);
        let reserve = reserve::statement(&schema, clock);
        let database = Self {
            writers,
            readers,
            statements,
            batch,
            reserve,
            channel,
            timeout: options.timeout,
        };
        let mut client = database.connection(&database.writers).await?;
        migrate::apply(&mut client, &schema, &options.migrate).await?;
        Ok(database)
    }

    pub(crate) async fn read(&self, calls: Vec<Call<'static>>) -> Result<Vec<Vec<Row>>> {
        let mut pipeline = Pipeline::default();
        let count = calls.len();
        pipeline.script(BEGIN_READ);
        for Call { sql, params } in calls {
            pipeline.query(self.statements.text(sql), params.into_iter().map(scalar));
        }
        pipeline.script("COMMIT");
        let results = self.run(pipeline).await?;
        let results = results.iter().skip(1).take(count);
        results.map(|rows| rows.iter().map(decode).collect()).collect()
    }

    /// Runs statements that leave no transaction open.
    pub(crate) async fn run(&self, mut pipeline: Pipeline<'_>) -> Result<Vec<Rows>> {
        let client = self.connection(&self.readers).await?;
        let result = self.in_time(pipeline.run(&client)).await;
        self.settle(client, result).await
    }

    pub(crate) async fn connection(&self, pool: &Pool) -> Result<Object> {
        self.in_time(async { pool.get().await.map_err(pool_error) }).await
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

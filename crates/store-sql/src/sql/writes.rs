//! The statements that write. [`Sql`](super::Sql) lists their parameters.

use sea_query::{
    DeleteStatement, Expr, ExprTrait, Func, InsertStatement, OnConflict, Query, QueryBuilder,
    SelectStatement, TableRef,
};

use super::{Dialect, Table, tables::KEY};

impl<B: QueryBuilder> Dialect<B> {
    pub(super) fn insert(&self, table: &'static str, columns: &[&'static str]) -> InsertStatement {
        Query::insert()
            .into_table(self.table(table))
            .columns(columns.iter().copied())
            .values_panic((1..=columns.len()).map(|number| self.param(number)))
            .take()
    }

    pub(super) fn insert_rows(
        &self,
        table: &'static str,
        columns: &[&'static str],
    ) -> InsertStatement {
        if self.arrays {
            self.insert_selected(table, columns, self.calls(columns))
        } else {
            self.insert(table, columns)
        }
    }

    pub(super) fn insert_selected(
        &self,
        table: &'static str,
        columns: &[&'static str],
        rows: SelectStatement,
    ) -> InsertStatement {
        let mut insert = self.insert(table, columns);
        let counted = insert.select_from(rows);
        debug_assert!(counted.is_ok());
        insert
    }

    pub(super) fn put(&self, table: Table) -> String {
        let mut insert = self.insert_rows(table.name(), &[&[KEY], table.columns()].concat());
        if table != Table::Event {
            let mut conflict = OnConflict::columns([KEY].into_iter().chain(table.identity()));
            match table.mutable() {
                [] => conflict.do_nothing(),
                columns => conflict.update_columns(columns.iter().copied()),
            };
            insert.on_conflict(conflict);
        }
        self.text(&insert)
    }

    pub(super) fn put_blob(&self) -> String {
        let keep = OnConflict::column("id").do_nothing().to_owned();
        self.text(self.insert("blob", &["id", "bytes"]).on_conflict(keep))
    }

    pub(super) fn update(&self, table: Table, columns: &[&'static str]) -> String {
        let key = Expr::col((table.name(), KEY));
        let mut update = Query::update();
        update.table(self.table(table.name())).and_where(self.is_among(key.clone(), 1));
        if self.arrays {
            let calls = self.calls(&[&[KEY], columns].concat());
            update
                .values(columns.iter().map(|column| (*column, Expr::col(("call", *column)))))
                .from(TableRef::SubQuery(Box::new(calls), "call".into()))
                .and_where(key.equals(("call", KEY)));
        } else {
            update.values(columns.iter().zip(2..).map(|(column, n)| (*column, self.param(n))));
        }
        self.text(&update)
    }

    pub(super) fn clear(&self, table: Table) -> String {
        let named = self.is_among(Expr::col(KEY), 1);
        self.text(Query::delete().from_table(self.table(table.name())).and_where(named))
    }

    /// A row for each element of the parameters.
    pub(super) fn calls(&self, columns: &[&'static str]) -> SelectStatement {
        let mut select = Query::select();
        for (column, number) in columns.iter().zip(1..) {
            select.expr_as(Func::cust("unnest").arg(self.param(number)), *column);
        }
        select
    }

    /// Whether `value` is the parameter, or one of its elements.
    pub(super) fn is_among(&self, value: Expr, param: usize) -> Expr {
        if self.arrays {
            value.eq(Func::cust("ANY").arg(self.param(param)))
        } else {
            value.eq(self.param(param))
        }
    }

    pub(super) fn delete(&self, table: &'static str, key: &'static str) -> DeleteStatement {
        Query::delete().from_table(self.table(table)).and_where(self.is(key, 1)).to_owned()
    }

    pub(super) fn revert_messages(&self) -> String {
        let later = Expr::col("seq").gt(self.param(2));
        self.text(self.delete(Table::Message.name(), KEY).and_where(later))
    }

    pub(super) fn delete_blobs(&self) -> String {
        let links = || self.select(Table::SessionBlob.name(), &["blob_id"]);
        let ours = links().and_where(self.is(KEY, 1)).take();
        let shared = links()
            .and_where(Expr::col("blob_id").equals(("blob", "id")))
            .and_where(Expr::col(KEY).ne(self.param(1)))
            .take();
        self.text(
            Query::delete()
                .from_table(self.table("blob"))
                .and_where(Expr::col("id").in_subquery(ours))
                .and_where(Expr::exists(shared).not()),
        )
    }
}

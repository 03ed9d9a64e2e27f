//! Why a value and a column do not fit each other, in words that quote no value.

use std::fmt::Display;

use arrow_array::Array;
use serde::{de, ser};
use steadline::Summary;

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.reason)]
pub(super) struct Misfit(Box<Details>);

#[derive(Debug, Default)]
struct Details {
    reason: String,
    /// The names of the fields that lead to the value, with dots between them.
    column: String,
    /// What a type's own serde code said, which may quote the value.
    message: Option<String>,
    row: Option<u64>,
    is_missing: bool,
    is_repeat: bool,
    null: Option<ColumnId>,
}

/// Tells the columns of one batch apart, at any depth.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct ColumnId(usize);

impl ColumnId {
    #[inline]
    pub(super) fn of(array: &dyn Array) -> Self {
        Self(std::ptr::from_ref(array).addr())
    }
}

impl Misfit {
    #[cold]
    pub(super) fn new(reason: impl Into<String>) -> Self {
        Self(Box::new(Details {
            reason: reason.into(),
            ..Details::default()
        }))
    }

    #[cold]
    fn refused(message: impl Display) -> Self {
        let mut misfit = Self::new("the value was refused");
        misfit.0.message = Some(message.to_string());
        misfit
    }

    /// Says which field holds it, from the innermost on.
    #[cold]
    pub(super) fn within(mut self, field: &str) -> Self {
        let dot = if self.0.column.is_empty() { "" } else { "." };
        self.0.column = format!("{field}{dot}{}", self.0.column);
        self
    }

    pub(super) fn blame_null(&mut self, column: ColumnId) {
        self.0.null = Some(column);
    }

    /// The column whose null its field would not take.
    pub(super) fn null(&self) -> Option<ColumnId> {
        self.0.null
    }

    pub(super) fn in_row(mut self, row: u64) -> Self {
        self.0.row = Some(row);
        self
    }

    /// Adds the type of the column to a refusal, which does not say what it was given.
    #[cold]
    pub(super) fn of_type(mut self, name: impl Display) -> Self {
        if self.0.message.is_some() && self.0.column.is_empty() {
            self.0.reason = format!("the field's type refused a value of type {name}");
        }
        self
    }

    /// Whether the file has no column for a field of the item, so that no other row would do better.
    pub(super) fn is_missing_column(&self) -> bool {
        self.0.is_missing && self.0.column.is_empty()
    }

    /// Whether the struct that is being read was given one field twice.
    pub(super) fn is_repeat(&self) -> bool {
        self.0.is_repeat && self.0.column.is_empty()
    }

    pub(super) fn summary(self) -> Summary {
        let Details {
            reason,
            column,
            message,
            row,
            ..
        } = *self.0;
        let row = row.map(|row| format!("row {row}: ")).unwrap_or_default();
        let words = Summary::new(match column.as_str() {
            "" => format!("{row}{reason}"),
            _ => format!("{row}column `{column}`: {reason}"),
        });
        match message {
            Some(message) => words.of(message),
            None => words,
        }
    }
}

impl ser::Error for Misfit {
    fn custom<T: Display>(message: T) -> Self {
        Self::refused(message)
    }
}

impl de::Error for Misfit {
    fn custom<T: Display>(message: T) -> Self {
        Self::refused(message)
    }

    fn invalid_type(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        match found {
            de::Unexpected::Option => {
                Self::new("the value is null, and the field is not an `Option`")
            }
            _ => Self::refused(format_args!("expected {expected}, but found {found}")),
        }
    }

    fn duplicate_field(field: &'static str) -> Self {
        let mut misfit = Self::new(format!("two columns fit the field `{field}`"));
        misfit.0.is_repeat = true;
        misfit
    }

    fn missing_field(field: &'static str) -> Self {
        let mut misfit = Self::new(format!("there is no column for the field `{field}`"));
        misfit.0.is_missing = true;
        misfit
    }
}

//! Values that are known only at run time.

use proc_macro2::Ident;
use syn::Expr;
use syn::visit::{self, Visit};

use super::{Backoff, Setting, Shape, Value};

impl Setting {
    /// Whether its value calls a free function, which may not be `const`.
    pub fn is_computed(&self) -> bool {
        Scan::of(self).calls
    }

    /// The first variable that its value names.
    pub(crate) fn variable(&self) -> Option<&Ident> {
        Scan::of(self).variable
    }
}

#[derive(Default)]
struct Scan<'a> {
    calls: bool,
    variable: Option<&'a Ident>,
}

impl<'a> Scan<'a> {
    fn of(setting: &'a Setting) -> Self {
        let mut scan = Self::default();
        scan.setting(setting);
        scan
    }

    fn setting(&mut self, setting: &'a Setting) {
        match (&setting.value, setting.spec.shape) {
            (
                Value::Group(parts) | Value::Auto(parts) | Value::Backoff(Backoff { parts, .. }),
                _,
            ) => {
                parts.iter().for_each(|part| self.setting(part));
            }
            (Value::Expr(expr), Shape::Count | Shape::Float | Shape::Duration | Shape::Rate) => {
                self.visit_expr(expr);
            }
            _ => {}
        }
    }
}

impl<'a> Visit<'a> for Scan<'a> {
    fn visit_expr(&mut self, expr: &'a Expr) {
        let is_lower = |name: &Ident| !name.to_string().contains(char::is_uppercase);
        match expr {
            Expr::Call(call) => {
                self.calls |= matches!(&*call.func, Expr::Path(function)
                    if function.path.segments.iter().all(|it| is_lower(&it.ident)));
                call.args.iter().for_each(|it| self.visit_expr(it));
            }
            Expr::Path(path) => {
                self.variable = (self.variable).or(path.path.get_ident().filter(|it| is_lower(it)));
            }
            // These may bind variables of their own.
            Expr::Block(_) | Expr::Closure(_) | Expr::Const(_) | Expr::If(_) | Expr::Match(_) => {}
            _ => visit::visit_expr(self, expr),
        }
    }
}

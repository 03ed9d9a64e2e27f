//! The function under an attribute: what each parameter is for, and what it returns.

mod item;
mod params;
mod signature;

use proc_macro2::{Group, TokenStream};
use syn::{Attribute, FnArg, Path, ReturnType, Signature, Type, Visibility, parse_quote_spanned};

use crate::tree::{arguments_of, bare_type, last_segment, type_arguments};
use crate::{Diagnostic, Kind};

/// An annotated function.
#[derive(Clone)]
pub struct Function {
    /// Its other attributes.
    pub attrs: Vec<Attribute>,
    /// Its visibility.
    pub vis: Visibility,
    /// Its signature, without `#[setup]`, `#[context]` and `#[output]`.
    pub sig: Signature,
    /// Its body, braces included. It may not parse.
    pub body: Group,
    /// The role of each of `sig.inputs`, in order.
    pub roles: Vec<Role>,
    /// What it returns.
    pub returns: Returns,
    /// False if an error was reported for the signature. The roles are then only a guess.
    pub supported: bool,
}

/// What a parameter is for. Each type is the one behind the `&` or `&mut`, if there is one.
#[derive(Clone)]
pub enum Role {
    /// The item, as `&T`.
    BorrowedItem(Box<Type>),
    /// The item, as `T`.
    OwnedItem(Box<Type>),
    /// An aggregate's `&mut Acc`.
    Accumulator(Box<Type>),
    /// A join's right item, as `&R` or `Option<&R>`.
    RightItem {
        /// `R`
        item: Box<Type>,
        /// Whether it is an `Option`, which makes a left join.
        optional: bool,
    },
    /// `&self`
    SharedSelf,
    /// `&mut self`
    ExclusiveSelf,
    /// `&S`, or `self: &Arc<Self>`
    Shared(Box<Type>),
    /// `&mut S`
    Exclusive(Box<Type>),
    /// `S` or `self: Arc<Self>`, cloned for each call.
    Cloned(Box<Type>),
    /// `#[setup] r: &R` or `&mut R`
    Setup {
        /// `R`
        resource: Box<Type>,
        /// Whether it is taken by `&mut`.
        exclusive: bool,
        /// The function named by `close = path`.
        close: Option<Path>,
    },
    /// `#[context] cx: &Context`
    Context,
    /// `#[output] out: &mut Output<T, Raw>`
    Output {
        /// `T`
        item: Box<Type>,
        /// `Raw`, if it is written.
        raw: Option<Box<Type>>,
    },
    /// One that has been reported as a mistake, and was not meant for the constructor.
    Mistaken,
}

/// What a function returns.
#[derive(Clone)]
pub enum Returns {
    /// A type that is not written as a `Result`; `()` if none is written.
    Plain(Box<Type>),
    /// A path that ends in `Result`, or an alias where nothing else could be returned.
    Result {
        /// The whole type.
        ty: Box<Type>,
        /// Its first argument. `fmt::Result` has none.
        ok: Option<Box<Type>>,
        /// Its second argument. `io::Result<T>` has none.
        error: Option<Box<Type>>,
    },
}

impl Function {
    pub(crate) fn parse(
        kind: Kind,
        tokens: TokenStream,
        errors: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let item::Item {
            attrs,
            vis,
            mut sig,
            body,
        } = item::parse(kind, tokens, errors)?;
        let errors_before = errors.len();
        let roles = params::take_roles(kind, &mut sig, errors);
        let returns = Returns::of(kind, &sig);
        let mut function = Self {
            attrs,
            vis,
            sig,
            body,
            roles,
            returns,
            supported: true,
        };
        signature::check(kind, &function, errors);
        // A function that was written for another shape of node returns the wrong thing as well.
        if errors.len() == errors_before {
            signature::check_return(kind, &function, errors);
        }
        let mut attrs = function.attrs.iter();
        let is_two = attrs.any(|attr| item::node_attribute(attr).is_some());
        function.supported = errors.len() == errors_before && !is_two;
        Some(function)
    }

    /// Whether it is an `async fn`.
    pub fn is_async(&self) -> bool {
        self.sig.asyncness.is_some()
    }

    /// Each parameter with its role.
    pub fn params(&self) -> impl Iterator<Item = (&FnArg, &Role)> {
        self.sig.inputs.iter().zip(&self.roles)
    }

    /// The item's type, behind the `&` if it is borrowed.
    pub fn item(&self) -> Option<&Type> {
        self.roles.iter().find_map(|role| match role {
            Role::BorrowedItem(ty) | Role::OwnedItem(ty) => Some(&**ty),
            _ => None,
        })
    }

    /// `T`, if the item is `&[T]`, `Vec<T>` or `&Vec<T>`.
    pub fn batch_element(&self) -> Option<&Type> {
        match bare_type(self.item()?) {
            Type::Slice(slice) => Some(&slice.elem),
            ty => arguments_of(ty, "Vec")?.first().copied(),
        }
    }

    /// What it returns for each item, if that is in a `Vec`.
    pub(crate) fn batch_result(&self) -> Option<Returns> {
        let each = *arguments_of(self.returns.output()?, "Vec")?.first()?;
        Some(Returns::of_type(Kind::Transform, Box::new(each.clone())))
    }

    /// Whether it has a `#[setup]` parameter.
    pub fn has_setup(&self) -> bool {
        self.roles
            .iter()
            .any(|role| matches!(role, Role::Setup { .. }))
    }
}

fn looks_like_result(ty: &Type) -> bool {
    let name = last_segment(ty)
        .map(|segment| segment.ident.to_string())
        .unwrap_or_default();
    matches!(bare_type(ty), Type::Macro(_))
        || ["Result", "Fallible", "Outcome"]
            .iter()
            .any(|word| name.contains(word))
        || name.ends_with("Res")
}

impl Role {
    /// Whether only one call at a time can hold it.
    pub fn is_exclusive(&self) -> bool {
        matches!(
            self,
            Self::Exclusive(_)
                | Self::ExclusiveSelf
                | Self::Setup {
                    exclusive: true,
                    ..
                }
        )
    }
}

impl Returns {
    fn of(kind: Kind, sig: &Signature) -> Self {
        let ReturnType::Type(_, ty) = &sig.output else {
            return Self::Plain(parse_quote_spanned!(sig.ident.span()=> ()));
        };
        Self::of_type(kind, ty.clone())
    }

    fn of_type(kind: Kind, whole: Box<Type>) -> Self {
        let ty = &whole;
        let may_return_items = matches!(kind, Kind::Transform | Kind::Join);
        let arguments = match arguments_of(ty, "Result") {
            Some(arguments) => arguments,
            None if may_return_items || !looks_like_result(ty) => return Self::Plain(ty.clone()),
            // An alias may put its arguments anywhere, but these kinds have no value to wrap.
            None if kind != Kind::Edge => type_arguments(ty).into_iter().take(1).collect(),
            None => Vec::new(),
        };
        let argument = |index: usize| arguments.get(index).map(|&ty| Box::new(ty.clone()));
        Self::Result {
            ty: ty.clone(),
            ok: argument(0),
            error: argument(1),
        }
    }

    /// Whether the type looks like an alias of `Result`. Only the compiler can tell.
    pub fn may_hide_result(&self) -> bool {
        matches!(self, Self::Plain(ty) if looks_like_result(ty))
    }

    /// Whether it is written as a `Result`, or looks like one.
    pub fn may_be_result(&self) -> bool {
        matches!(self, Self::Result { .. }) || self.may_hide_result()
    }

    /// The type of a successful call's value, if it is written.
    pub fn output(&self) -> Option<&Type> {
        match self {
            Self::Plain(ty) => Some(ty),
            Self::Result { ok, .. } => ok.as_deref(),
        }
    }
}

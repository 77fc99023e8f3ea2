//! What each kind of placeholder does with its value: defer it if its type allows, or else format it.
//!
//! The macros write `value(&x).ringtape_display()`. Method lookup passes over an `impl` whose bounds
//! do not hold and goes on through `Deref`, so each wrapper here is one choice, the best first. The
//! last has its bounds on the method, so that a value with no trait at all gets one plain error.
//! The methods' names are such that no trait of the program's is found instead.
//!
//! Lookup decides at once, and a value's type may be inferred only from later code. So between
//! deferring and formatting it is the type of a literal `0` that chooses. Each trait of [`by_choice`]
//! has `i32` for a [`Record`], and `u8` for any type. Where both hold, the compiler leaves the literal
//! open until all else in the function is known, and then makes it an `i32`, as it does any other.

use super::{Record, eager::Formatted};
use std::{
    error::Error,
    fmt::{self, Debug, Display},
    iter,
    marker::PhantomData,
    ops::Deref,
    ptr::NonNull,
    rc::Rc,
    sync::Arc,
};

/// The most sources of an error that are printed. They may form a circle.
const MAX_SOURCES: usize = 32;

/// Declares wrappers that each lead on to another.
macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident => $next:ident;)*) => {$(
        $(#[$doc])*
        pub struct $name<'a, T: ?Sized>($next<'a, T>);

        impl<'a, T: ?Sized> std::ops::Deref for $name<'a, T> {
            type Target = $next<'a, T>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    )*};
}
pub(super) use choices;

choices! {
    /// A field that is [`Record`].
    DeferredField => ErrorField;
    /// A field that points to an error.
    ErrorField => OptionalField;
    /// A field that is an `Option` of anything else.
    OptionalField => DebugField;
    /// A field that is `Debug`.
    DebugField => AtCall;
}

/// A value that has the trait that its placeholder asks for.
pub struct Printable<'a, T: ?Sized, Choice>(AtCall<'a, T>, PhantomData<Choice>);

impl<'a, T: ?Sized, Choice> Deref for Printable<'a, T, Choice> {
    type Target = AtCall<'a, T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// A value that is formatted at the call.
pub struct AtCall<'a, T: ?Sized> {
    value: &'a T,
}

/// The value of a placeholder, or of a field with `%` or `?`.
#[inline]
pub fn value<T: ?Sized, Choice>(value: &T, _zero: Choice) -> Printable<'_, T, Choice> {
    Printable(AtCall { value }, PhantomData)
}

/// The value of a field that does not say how it is printed.
#[inline]
pub fn field<T: ?Sized>(value: &T) -> DeferredField<'_, T> {
    DeferredField(ErrorField(OptionalField(DebugField(AtCall { value }))))
}

/// A width or a precision.
#[inline(always)]
pub fn count(value: &usize) -> &usize {
    value
}

/// What is carried for a `{}` with a width or a precision.
#[inline(always)]
pub fn padded<Carried: Record>(carried: Carried) -> Carried {
    carried.padded()
}

impl<T: Address + ?Sized, Choice> Printable<'_, T, Choice> {
    #[inline]
    pub fn ringtape_pointer(&self) -> *const T::Target {
        self.0.value.address()
    }
}

impl<T: ?Sized> AtCall<'_, T> {
    #[inline]
    pub fn ringtape_pointer(&self) -> Formatted<'_, dyn fmt::Pointer + '_>
    where
        T: fmt::Pointer + Sized,
    {
        Formatted(self.value)
    }

    #[inline]
    pub fn ringtape_field(&self) -> Formatted<'_, dyn Display + '_>
    where
        T: Display,
    {
        Formatted(&self.value)
    }
}

macro_rules! styles {
    ($($method:ident: $style:ident),*) => {
        /// How a value is carried for each format trait.
        pub mod by_choice {$(
            #[diagnostic::on_unimplemented(
                message = "`{Self}` cannot be printed as its placeholder asks",
                label = "this lacks the format trait"
            )]
            pub trait $style<Choice> {
                type Carried<'a>: super::Record + Copy
                where
                    Self: 'a;

                fn carried<'a>(value: &'a &'a Self) -> Self::Carried<'a>;
            }
        )*}

        $(
            impl<T: by_choice::$style<Choice> + ?Sized, Choice> Printable<'_, T, Choice> {
                #[inline]
                pub fn $method(&self) -> T::Carried<'_> {
                    T::carried(&self.0.value)
                }
            }

            impl<T: fmt::$style + ?Sized> by_choice::$style<u8> for T {
                type Carried<'a> = Formatted<'a, dyn fmt::$style + 'a> where T: 'a;

                #[inline]
                fn carried<'a>(value: &'a &'a T) -> Self::Carried<'a> {
                    Formatted(value)
                }
            }

            impl<T: ?Sized> AtCall<'_, T> {
                #[inline]
                pub fn $method(&self) -> Formatted<'_, dyn fmt::$style + '_>
                where
                    T: fmt::$style,
                {
                    Formatted(&self.value)
                }
            }
        )*
    };
}

styles!(
    ringtape_debug: Debug, ringtape_display: Display,
    ringtape_lower_hex: LowerHex, ringtape_upper_hex: UpperHex,
    ringtape_octal: Octal, ringtape_binary: Binary,
    ringtape_lower_exp: LowerExp, ringtape_upper_exp: UpperExp
);

impl<T: Record + ?Sized> by_choice::Debug<i32> for T {
    type Carried<'a>
        = <T as Record>::Carried<'a>
    where
        T: 'a;

    #[inline]
    fn carried<'a>(value: &'a &'a T) -> <T as Record>::Carried<'a> {
        T::carry(value)
    }
}

macro_rules! styled_records {
    ($($style:ident)*) => {$(
        impl<T: Record + fmt::$style + ?Sized> by_choice::$style<i32> for T {
            type Carried<'a> = T::Styled<'a, Formatted<'a, dyn fmt::$style + 'a>> where T: 'a;

            #[inline]
            fn carried<'a>(value: &'a &'a T) -> <T as by_choice::$style<i32>>::Carried<'a> {
                T::styled(value, Formatted::<dyn fmt::$style>(value))
            }
        }
    )*};
}

styled_records!(Display LowerHex UpperHex Octal Binary LowerExp UpperExp);

impl<'a, T: Record + ?Sized> DeferredField<'a, T> {
    #[inline]
    pub fn ringtape_field(&self) -> T::Carried<'a> {
        self.value.carry()
    }
}

impl<T: Deref<Target: Error> + ?Sized> ErrorField<'_, T> {
    #[inline]
    pub fn ringtape_field(&self) -> Formatted<'_, dyn Display + '_> {
        Formatted(self)
    }
}

impl<T: Deref<Target: Error> + ?Sized> Display for ErrorField<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_with_sources(&**self.value, f)
    }
}

/// `cannot save: disk full`
pub fn write_with_sources(
    error: &(impl Error + ?Sized),
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    write!(f, "{error}")?;
    let sources = iter::successors(error.source(), |&error| error.source());
    sources.take(MAX_SOURCES).try_for_each(|source| write!(f, ": {source}"))
}

impl<T: Debug> OptionalField<'_, Option<T>> {
    #[inline]
    pub fn ringtape_field(&self) -> Option<Formatted<'_, dyn Debug + '_>> {
        self.value.as_ref().map(|value| Formatted(value as &dyn Debug))
    }
}

impl<T: Debug + ?Sized> DebugField<'_, T> {
    #[inline]
    pub fn ringtape_field(&self) -> Formatted<'_, dyn Debug + '_> {
        self.0.ringtape_debug()
    }
}

/// A value that `{:p}` can print.
pub trait Address {
    /// What it points to.
    type Target: ?Sized;
    /// Where that is.
    fn address(&self) -> *const Self::Target;
}

macro_rules! addresses {
    ($($type:ty => |$value:ident| $address:expr;)*) => {$(
        impl<T: ?Sized> Address for $type {
            type Target = T;

            #[inline(always)]
            fn address(&self) -> *const T {
                let $value = self;
                $address
            }
        }
    )*};
}

addresses! {
    &T => |value| &**value;
    &mut T => |value| &**value;
    Box<T> => |value| &**value;
    Rc<T> => |value| &**value;
    Arc<T> => |value| &**value;
    *const T => |value| *value;
    *mut T => |value| *value;
    NonNull<T> => |value| value.as_ptr();
}

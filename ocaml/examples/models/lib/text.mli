(** Text, by Rust's [tokenizers], [serde_json] and [minijinja]. Each function
    raises [Failure] for text that is malformed, or is not UTF-8. *)

val read : string -> string
(** [read path] is the text of a file, without a byte-order mark. *)

val setting : json:string -> string -> string option
(** [setting ~json "a/b"] is member [b] of member [a], unless that is absent or
    null. A string has no quotes, and a list has commas between its items. *)

val chat : template:string -> first:string -> last:string -> string -> string
(** [chat ~template ~first ~last message] is the text after which a model
    answers [message]. [first] and [last] are the tokens that begin and end a
    text. *)

type tokenizer

val tokenizer : json:string -> tokenizer
(** [tokenizer ~json] is what a [tokenizer.json] describes. It is never freed.
*)

val encode : tokenizer -> special:bool -> string -> int array
(** [encode t ~special text] is all the tokens of [text], between those that
    mark its ends if [special]. *)

val next : tokenizer -> int -> string
(** [next t token] is the text that [token] adds to those of earlier calls. It
    is empty until a character is whole. *)

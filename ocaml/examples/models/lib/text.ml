module Nx = Nx_array

type tokenizer = int
type 'a answered = ('a, Nx.answer) result
type utf_8 = (int, Bigarray.int8_unsigned_elt) Nx.t

external tokenizer : string -> tokenizer answered = "text_tokenizer"

external encode :
  tokenizer -> bool -> string -> (int32, Nx.Dtype.uint32_elt) Nx.t answered
  = "text_encode"

external next : tokenizer -> int -> utf_8 answered = "text_next"
external setting : string -> string -> utf_8 answered = "text_setting"

external chat : string -> string -> string -> string -> utf_8 answered
  = "text_chat"

(* These kernels take no array, so the door has nothing to refuse. *)
let call kernel =
  try Result.get_ok (kernel ()) with Invalid_argument why -> failwith why

let to_string bytes =
  let codes = Nx.to_array bytes in
  String.init (Array.length codes) (fun i -> Char.chr codes.(i))

(* UTF-16 with no mark would pass, but for its zeros. *)
let checked what text =
  if String.is_valid_utf_8 text && not (String.contains text '\000') then text
  else failwith (what ^ " is not UTF-8 text")

let read path =
  if Sys.is_directory path then failwith (path ^ " is a folder, not a file");
  let text = checked path (In_channel.with_open_bin path In_channel.input_all)
  and mark = "\u{FEFF}" in
  if not (String.starts_with ~prefix:mark text) then text
  else String.(sub text (length mark) (length text - length mark))

let setting ~json name =
  match to_string (call (fun () -> setting json ("/" ^ name))) with
  | "" -> None
  | value -> Some value

let chat ~template ~first ~last message =
  let message = checked "the text" message in
  to_string (call (fun () -> chat template first last message))

let tokenizer ~json = call (fun () -> tokenizer json)

let encode t ~special text =
  let tokens = call (fun () -> encode t special (checked "the text" text)) in
  Array.map Int32.to_int (Nx.to_array tokens)

let next t token = to_string (call (fun () -> next t token))

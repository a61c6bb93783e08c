(* Does what test/oracles/dlpack.py asks, inside Python's process. An array is
   named by the number that made it. *)

module Nx = Nx_array

let arrays : (string, Nx.any) Hashtbl.t = Hashtbl.create 16
let array = Hashtbl.find arrays

let named a =
  let name = string_of_int (Hashtbl.length arrays) in
  Hashtbl.add arrays name (Any a);
  name

let describe (Nx.Any a) =
  let hex =
    String.fold_left (fun s c -> Printf.sprintf "%s%02x" s (Char.code c)) ""
  in
  let codes = Sample.codes (Nx.to_device Nx.Device.host a) in
  String.concat " "
    ([ Nx.Dtype.name (Nx.dtype a); Nx.Device.name (Nx.device a) ]
    @ List.map string_of_int (Array.to_list (Nx.shape a))
    @ [ String.concat "" (List.map hex (Array.to_list codes)) ])

let on_array (Nx.Any a) = function
  | [ "export" ] -> Nativeint.to_string (Nx.Dlpack.export a)
  | [ "describe" ] -> describe (Any a)
  | [ "transposed_copy" ] -> named (Nx.transpose (Nx.copy a))
  | [ "read_only" ] ->
      named (Nx.v a.dtype a.layout (Nx.Buffer.read_only a.buffer))
  | [ "add"; other ] ->
      named (Nx.Ops.add ~out:a a (Nx.expect a.dtype (array other)))
  | [ "free" ] ->
      Nx.Buffer.free a.buffer;
      ""
  | _ -> invalid_arg "unknown command"

let answer line =
  try
    match String.split_on_char ' ' line with
    | [ "import"; address ] ->
        let (Any a) = Nx.Dlpack.unsafe_import (Nativeint.of_string address) in
        named a
    | [ "live_bytes" ] -> string_of_int (System.live_bytes ())
    | name :: command -> on_array (array name) command
    | [] -> assert false
  with exn -> "! " ^ Printexc.to_string exn

let () = Callback.register "answer" answer

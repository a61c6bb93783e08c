(* Runs the calls that ../_session.py sends, and answers with the result's whole
   buffer.

   A call is a line "NAME DTYPE AXES KEEP_DIMS NUMBER OUT INPUTS COUNT", and
   COUNT arrays, of which the first INPUTS are the inputs. OUT is the index of
   the output among them, or -1 for none. An array is a line
   "DTYPE OFFSET SHAPE STRIDES BYTES", and that many bytes. *)

module Nx = Nx_array

let fields () = String.split_on_char ' ' (input_line stdin)
let dtype_named name = Option.get (Nx.Dtype.of_name name)

let ints text =
  if text = "" then []
  else List.map int_of_string (String.split_on_char ',' text)

let read_array () =
  match fields () with
  | [ dtype; offset; shape; strides; bytes ] ->
      let (Any dtype) = dtype_named dtype in
      let layout =
        Nx.Layout.v ~offset:(int_of_string offset)
          ~strides:(Array.of_list (ints strides))
          (Array.of_list (ints shape))
      in
      let bytes = really_input_string stdin (int_of_string bytes) in
      Nx.Any (Nx.v dtype layout (Nx.Buffer.of_string bytes))
  | _ -> failwith "not an array"

let answer (Nx.Any a) =
  let bytes = Nx.Buffer.to_string (Nx.buffer a) in
  let shape = List.map string_of_int (Array.to_list (Nx.shape a)) in
  Printf.printf "done %s %d\n%s%!" (String.concat "," shape)
    (String.length bytes) bytes

let rec serve () =
  match fields () with
  | exception End_of_file -> ()
  | [ name; dtype; axes; keep_dims; number; out; inputs; count ] ->
      let (Any dtype) = dtype_named dtype in
      let count = int_of_string count and keep_dims = keep_dims = "1" in
      let operands = Array.init count (fun _ -> read_array ()) in
      let axes = if axes = "all" then None else Some (ints axes) in
      let out =
        if out = "-1" then None else Some operands.(int_of_string out)
      in
      let inputs =
        Array.to_list (Array.sub operands 0 (int_of_string inputs))
      in
      let number = float_of_string number in
      (match Named.call name dtype ?axes ~keep_dims ~number ?out inputs with
      | result -> answer result
      | exception exn ->
          Printf.printf "raised %S\n%!" (Printexc.to_string exn));
      serve ()
  | _ -> failwith "not a call"

let () = serve ()

(* Loads and saves files for test/oracles/files.py. An array is a line of four
   fields between tabs: its name, dtype, extents, and elements in hexadecimal,
   where a sub-byte element has a byte to itself. *)

module Nx = Nx_array

let dtype_named name = Option.get (Nx.Dtype.of_name name)

let mode_named name =
  List.assoc name
    Nx.
      [
        ("copy", Copy);
        ("map", Map);
        ("map_private", Map_private);
        ("open", Open);
        ("open_in_place", Open_in_place);
      ]

let extents shape =
  String.concat "," (List.map string_of_int (Array.to_list shape))

let print (name, Nx.Any a) =
  Printf.printf "%s\t%s\t%s\t" name
    (Nx.Dtype.name (Nx.dtype a))
    (extents (Nx.shape a));
  Array.iter
    (String.iter (fun byte -> Printf.printf "%02x" (Char.code byte)))
    (Sample.codes a);
  print_newline ()

let print_or_describe checkpoint name =
  try print (name, Nx.Checkpoint.find checkpoint name)
  with Nx.Bad_file _ ->
    let dtype, shape = Nx.Checkpoint.describe checkpoint name in
    Printf.printf "%s\t%s\t%s\n" name dtype (extents shape)

let parse line =
  Scanf.sscanf line "%s@\t%s@\t%s@\t%s" @@ fun name dtype extents hex ->
  let (Any dtype) = dtype_named dtype in
  let extents = String.split_on_char ',' extents in
  let shape = List.filter_map int_of_string_opt extents in
  let byte i = Char.chr (int_of_string ("0x" ^ String.sub hex (2 * i) 2)) in
  let buffer = Nx.Buffer.of_string (String.init (String.length hex / 2) byte) in
  let strides = [| max 1 (8 / Nx.Dtype.bits dtype) |] in
  let flat = Nx.Layout.v ~strides [| List.fold_left ( * ) 1 shape |] in
  (name, Nx.Any (Nx.reshape (Array.of_list shape) (Nx.v dtype flat buffer)))

let fill (_, Nx.Any src) (_, dst) =
  Nx.transfer_async ~src ~dst:(Nx.expect (Nx.dtype src) dst)

let save how path arrays =
  let describe (name, Nx.Any a) =
    (name, Nx.Dtype.Any (Nx.dtype a), Nx.shape a)
  in
  let metadata = [ ("by", how) ] in
  match (how, arrays) with
  | "Npy.save", [ (_, Nx.Any a) ] -> Nx.Npy.save path a
  | "Npy.write", [ (_, Any src) ] ->
      Nx.Npy.write path (Nx.dtype src) (Nx.shape src) (fun dst ->
          Nx.transfer_async ~src ~dst)
  | "in place", [ array ] ->
      let (Any dst) = Nx.Npy.load ~mode:Open_in_place path in
      fill array ("", Any dst);
      Nx.Buffer.wait (Nx.buffer dst) Read
  | "stored", _ -> Nx.Npy.save_npz path arrays
  | "deflated", _ -> Nx.Npy.save_npz ~compress:true path arrays
  | "Safetensors.save", _ -> Nx.Safetensors.save ~metadata path arrays
  | "Safetensors.write", _ ->
      Nx.Safetensors.write ~metadata path (List.map describe arrays)
        (List.iter2 fill arrays)
  | _ -> invalid_arg how

let () =
  Sys.set_signal Sys.sigxfsz Signal_ignore;
  match List.tl (Array.to_list Sys.argv) with
  | "npy" :: path :: mode :: dtype ->
      let dtype = Option.map dtype_named (List.nth_opt dtype 0) in
      print ("a", Nx.Npy.load ~mode:(mode_named mode) ?dtype path)
  | [ "safetensors"; path; mode ] ->
      List.iter print (Nx.Safetensors.load ~mode:(mode_named mode) path)
  | [ "npz"; path ] -> List.iter print (Nx.Npy.load_npz path)
  | [ "checkpoint"; path; mode ] ->
      let checkpoint = Nx.Checkpoint.open_ ~mode:(mode_named mode) path in
      List.iter (print_or_describe checkpoint) (Nx.Checkpoint.names checkpoint)
  | [ "repack"; path; copy ] -> Nx.Npy.save_npz copy (Nx.Npy.load_npz path)
  | [ "save"; path; how ] ->
      save how path (List.map parse (In_channel.input_lines stdin))
  | _ -> invalid_arg "usage: see test/oracles/files.py"

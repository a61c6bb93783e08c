(* Checkpoints in several files: indexes and folders. *)

module Nx = Nx_array
module Checkpoint = Nx.Checkpoint

let ( / ) = Filename.concat
let index = "model.safetensors.index.json"

(* Its tensors "w" and "b" both hold [n]. *)
let save path n =
  let a = Nx.Any (Nx.scalar Int8 n) in
  Nx.Safetensors.save ~metadata:[ ("format", "pt") ] path [ ("w", a); ("b", a) ]

let contents path =
  let c = Checkpoint.open_ path in
  let show name =
    Printf.sprintf "%s=%d" name (Nx.get (Checkpoint.get Int8 c name) [||])
  in
  String.concat " "
    (List.map show (Checkpoint.names c) @ List.map snd (Checkpoint.metadata c))

let with_index text f =
  Check.with_folder @@ fun folder ->
  save (folder / "one") 1;
  save (folder / "two") 2;
  System.write (folder / index) text;
  f folder

let clean = {|{"weight_map":{"w":"one","b":"two"}}|}

let () =
  Check.test "the index decides, however it was saved" @@ fun () ->
  let utf16 text =
    String.fold_left (Printf.sprintf "%s%c\000") "\xFF\xFE" text
  in
  [
    clean;
    "\xEF\xBB\xBF" ^ clean;
    utf16 clean;
    {|{"weight_map":{"b":"./two","w":"one","w":"one"}}|};
    "\r\n{\t\"note\": [null, {}],\r\n \"weight_map\" : {\"b\": \"two\",\r\n\
     \"\\u0077\": \"one\"}, \"metadata\": {\"total_size\": 1e3}}\r\n";
  ]
  |> List.iter @@ fun text ->
     with_index text @@ fun folder ->
     Check.string ~expected:"w=1 b=2 pt" (contents folder);
     Check.string ~expected:"w=1 b=2 pt" (contents (folder / index))

let () =
  Check.test "a wrong index says what is wrong" @@ fun () ->
  let refuses text saying =
    with_index text @@ fun folder ->
    Check.bad_file ~saying (fun () -> Checkpoint.open_ folder)
  in
  let placing = Printf.sprintf {|{"weight_map":{%s}}|} in
  refuses (placing {|"w":"three"|}) [ "three"; "missing" ];
  refuses (placing {|"w":""|}) [ "missing" ];
  refuses (placing {|"w":"../one"|}) [ "../one"; "may leave" ];
  refuses (placing {|"w":"/one"|}) [ "/one"; "may leave" ];
  refuses (placing {|"x":"one"|}) [ "one"; {|lacks "x"|} ];
  refuses (placing {|"w":"one","w":"two"|}) [ {|puts "w" both in|} ];
  refuses (placing {|"w":1|}) [ "expected a string" ];
  refuses (placing "\n\"w\":\"one\",") [ "line 2" ];
  refuses {|{"hidden_size":4}|} [ "no weight_map" ]

let () =
  Check.test "links are followed, as in Hugging Face's cache" @@ fun () ->
  with_index clean @@ fun blobs ->
  Check.with_folder @@ fun snapshot ->
  Sys.rename (blobs / "two") (blobs / "0a1b");
  Unix.symlink (blobs / "0a1b") (snapshot / "two");
  Unix.symlink (blobs / "one") (snapshot / "one");
  Unix.symlink (blobs / index) (snapshot / index);
  Check.string ~expected:"w=1 b=2 pt" (contents snapshot)

let () =
  Check.test "a folder has one model" @@ fun () ->
  let with_files names f =
    Check.with_folder @@ fun folder ->
    List.iteri (fun i name -> save (folder / name) i) names;
    f folder
  in
  let opens_the_second names =
    Check.string ~expected:"w=1 b=1 pt" (with_files names contents)
  in
  let refuses names saying =
    Check.bad_file ~saying (fun () -> with_files names contents)
  in
  opens_the_second [ "consolidated.safetensors"; "model.safetensors" ];
  opens_the_second [ "._adapter.safetensors"; "adapter.safetensors" ];
  refuses [ "config.json" ] [ "no safetensors" ];
  refuses [ "a.safetensors"; "b.safetensors" ] [ "a.safetensors"; "name one" ];
  refuses [ "model-00001-of-00002.safetensors" ] [ index ]

let () = Check.run ()

(* Transfers of any layout to, from and between opened files. *)

module Nx = Nx_array
module Buffer = Nx.Buffer
module Dtype = Nx.Dtype

(* Runs [f] on [a]'s twin in a file, which starts at an odd byte. *)
let in_file (a : _ Nx.t) f =
  System.with_file ("#" ^ Buffer.to_string a.buffer) @@ fun path ->
  let file = Buffer.open_file ~access:Read_write path in
  f
    (Nx.v a.dtype a.layout
       (Buffer.view file ~first:1 ~length:(Buffer.length a.buffer)));
  Buffer.free file

let transfers random dtype ~src ~dst =
  let src = Sample.array random dtype src in
  let dst = Sample.array random dtype dst in
  let expected = Sample.after_storing (Sample.codes src) dst in
  let check ~(src : _ Nx.t) (dst : _ Nx.t) =
    Nx.transfer ~src ~dst;
    Check.that
      (Format.asprintf "%a to %a" Nx.Layout.pp src.layout Nx.Layout.pp
         dst.layout)
      (Buffer.to_string dst.buffer = expected)
  in
  in_file dst (check ~src);
  in_file src @@ fun stored ->
  Check.that "copy" (Nx.equal src (Nx.copy stored));
  in_file dst (check ~src:stored);
  check ~src:stored dst

let strided (Dtype.Any dtype) =
  Check.test ("strided transfers of " ^ Dtype.name dtype) @@ fun () ->
  Sample.repeat 100 (fun random ->
      let shape = Sample.shape ~longest:9 random in
      transfers random dtype ~src:(Sample.layout random shape)
        ~dst:(Sample.distinct random shape));
  (* Gaps and spans of a few MiB, which one read or write does not cover. *)
  let per_mib = (8 lsl 20) / Dtype.bits dtype and shape = [| 3; 101; 5 |] in
  let sparse strides = Nx.Layout.v ~offset:(3 * per_mib) ~strides shape in
  Sample.repeat 1 @@ fun random ->
  transfers random dtype
    ~src:(sparse [| -per_mib - 1; per_mib / 128; 1 |])
    ~dst:(sparse [| 1; 3; -((per_mib / 2) + 1) |])

let () =
  List.iter strided
    [ Any Bit; Any Int4; Any Uint8; Any Float32; Any Complex128 ]

let () =
  Check.test "a large transpose between two files" @@ fun () ->
  let a = Sample.iota Float32 [| 1500; 1100 |] in
  in_file a @@ fun src ->
  in_file (Nx.zeros Float32 [| 1100; 1500 |]) @@ fun dst ->
  Nx.transfer ~src:(Nx.transpose src) ~dst;
  Check.that "equal" (Nx.equal (Nx.transpose a) (Nx.copy dst))

let () =
  Check.test "any layout, at any alignment" Fixtures.writes_only_its_elements

let () = Check.run ()

let declarations members =
  let rec onto : type m. m Node.members -> _ list -> _ list =
   fun members rest ->
    match members with
    | Nothing -> rest
    | One (name, ty) -> (name, ty) :: rest
    | Both (a, b) -> onto a (onto b rest)
  in
  Array.of_list (onto members [])

let flatten members values =
  let rec onto : type m. m Node.members -> m -> Node.t list -> Node.t list =
   fun members values rest ->
    match members with
    | Nothing -> rest
    | One _ -> values.node :: rest
    | Both (a, b) -> onto a (fst values) (onto b (snd values) rest)
  in
  Array.of_list (onto members values [])

let build members value =
  let rec from : type m. int -> m Node.members -> m * int =
   fun k -> function
    | Nothing -> ((), k)
    | One (name, _) -> ({ node = value k; name }, k + 1)
    | Both (a, b) ->
        let first, k = from k a in
        let second, k = from k b in
        ((first, second), k)
  in
  fst (from 0 members)

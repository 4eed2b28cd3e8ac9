knn_density = kth_distance = None
